"""The size to which each dim is padded, as a formula of the sizes that are fed."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import permutations
from typing import NamedTuple

from converter.passes.pad_to_fit.ratios import ratio_of, scaled_down, scaled_up
from converter.passes.pad_to_fit.tokens import token_input
from shapeinf.conditions.periodic import accepted_sizes
from shapeinf.conditions.search import find_sizes
from shapeinf.conditions.simplification import Condition
from shapeinf.conditions.size_sets import SizeSet
from shapeinf.conditions.smt import NoSizes
from shapeinf.conditions.solution import Solution
from shapeinf.dims.arithmetic import choose, floor_divide, maximum, minimum
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol, subformulas, symbols_of
from shapeinf.dims.forms import Comparison, Truth
from shapeinf.dims.logic import all_of, negate
from shapeinf.dims.printing import show

_LARGE_PRIME = 10007


@dataclass
class PaddedSizes:
    conditions: list[Condition]
    """Those on the dims that may be padded."""
    sizes: dict[Symbol, Size] = field(default_factory=dict)
    rules: dict[Symbol, list[str]] = field(default_factory=dict)
    """What the model needs of each padded dim, in words."""
    followers: dict[Symbol, Size] = field(default_factory=dict)
    """The dims that are a fraction of another, and must still be fed as one."""
    refusals: dict[Condition, str] = field(default_factory=dict)
    """Why padding cannot meet a condition."""


class _Link(NamedTuple):
    """A condition which holds where one dim is a fraction of another."""

    condition: Condition
    leader: Symbol
    follower: Symbol
    size: Size
    """The follower's, as a formula of the leader."""
    ratio: Fraction


def padded_sizes(solution: Solution, dims: Collection[Symbol]) -> PaddedSizes:
    """Only `dims` are padded, and only the conditions on them alone are looked at."""
    parts = dict.fromkeys(part for condition in solution.all_conditions for part in _separated(condition, solution))
    conditions = [condition for condition in parts if {*condition.symbols} <= {*dims}]
    links = _links(conditions)
    found, accepted = PaddedSizes(conditions), dict[Symbol, SizeSet]()
    left = list(conditions)
    for symbol in (symbol for symbol in dims if symbol not in links):
        own_links = [link for link in links.values() if link.leader is symbol]
        followers = {link.follower: link.size for link in own_links}
        own = [condition for condition in conditions if {*condition.symbols} <= {symbol, *followers}]
        sizes = accepted_sizes(all_of(substitute(condition.truth, followers) for condition in own), symbol)
        if not sizes or sizes.is_everything:
            continue
        left = [condition for condition in left if condition not in own]
        if reason := _refusal(solution, symbol, sizes, followers):
            found.refusals[own[0]] = reason
            continue
        accepted[symbol], found.sizes[symbol] = sizes, sizes.round_up(symbol)
        found.rules[symbol] = [sizes.regular.expression(symbol.name, for_people=True)]
        for link in own_links:
            found.sizes[link.follower] = _following(link, found.sizes[symbol])
            found.rules[link.follower] = [f"{link.follower.name} == {show(link.size)}"]
            found.followers[link.follower] = link.size
    for condition in left:
        if accepted.keys() & condition.symbols and never(negate(condition.truth), accepted):
            continue
        if not _is_least_area(condition, solution, found) or not _grow(found, accepted, condition):
            found.refusals[condition] = f"it needs {show(condition.truth)}, and no rule for padding meets that"
    return found


def _separated(condition: Condition, solution: Solution) -> list[Condition]:
    """Splitting an image into windows ties its sides together. A stride for each side often meets that."""
    if condition.sizes or _is_lower_bound(condition):
        return [condition]
    rules = [rule for rule in solution.all_rules if condition in rule.stands_for]
    if not rules or not all(rule.sizes and rule.sizes.patterns[0].high is None for rule in rules):
        return [condition]
    return [rule for rule in solution.all_rules if rule.sizes and rule.symbols[0] in condition.symbols]


def _is_lower_bound(condition: Condition) -> bool:
    """A multiple is written with `>=` too, but fails at a large prime."""
    truth, large = condition.truth, dict.fromkeys(condition.symbols, _LARGE_PRIME)
    return isinstance(truth, Comparison) and truth.operator == ">=" and substitute(truth, large) is True


def _refusal(solution: Solution, symbol: Symbol, sizes: SizeSet, followers: Collection[Symbol]) -> str | None:
    rule = sizes.regular.expression(symbol.name, for_people=True)
    if sizes.patterns[0].high is not None:
        return f"it needs {rule}, and padding cannot shorten a longer input"
    for name in filter(None, (token_input(solution.inference, dim) for dim in (symbol, *followers))):
        return f"it needs {rule}, but '{name}' holds tokens, and more would change their meaning; pad in the tokenizer"
    return None


def _links(conditions: Collection[Condition]) -> dict[Symbol, _Link]:
    """By follower. No follower leads another."""
    links: dict[Symbol, _Link] = {}
    for condition in conditions:
        for link in _readings(condition) if len(condition.symbols) == 2 else ():
            taken = {*links, *(known.leader for known in links.values())}
            if link.leader not in links and link.follower not in taken:
                links[link.follower] = link
    return links


def _readings(condition: Condition) -> Iterator[_Link]:
    for leader, follower in permutations(condition.symbols):
        for part in subformulas(condition.truth):
            if isinstance(part, Comparison) and part.operator == "==":
                times = dict(part.expr.terms).get((follower,), 0)
                rest = part.expr - follower.expr * times
                if times and symbols_of(rest) == {leader}:
                    size = floor_divide(-rest, times)
                    if (ratio := ratio_of(size, leader)) and ratio <= 1:
                        yield _Link(condition, leader, follower, size, ratio)


def _following(link: _Link, padded_leader: Size) -> Size:
    """The fraction may be fed rounded either way. Inputs that match worse still fail, as padding would hide that."""
    fed, leader, at_padded = link.follower.expr, link.leader.expr, {link.leader: padded_leader}
    matching = minimum([maximum([fed, scaled_down(leader, link.ratio)]), scaled_up(leader, link.ratio)])
    amount = maximum([substitute(link.size, at_padded) - matching, 0])
    can_broadcast = not isinstance(link.condition.truth, Comparison)
    return fed + choose(can_broadcast and substitute(link.condition.truth, at_padded), 0, amount)


def _is_least_area(condition: Condition, solution: Solution, found: PaddedSizes) -> bool:
    if not _is_lower_bound(condition):
        return False
    return not any(symbol in found.followers or token_input(solution.inference, symbol) for symbol in condition.symbols)


def _grow(found: PaddedSizes, accepted: dict[Symbol, SizeSet], condition: Condition) -> bool:
    """Meet a least area or volume: where it is missed, the last dim grows to a size that meets it alone."""
    *others, symbol = condition.symbols
    least = {other: next(accepted.get(other, SizeSet()).from_size(1, 1)) for other in others}
    own = accepted.get(symbol, SizeSet()).regular.truth(symbol)
    enough = accepted_sizes(all_of([own, substitute(condition.truth, least)]), symbol)
    if not enough or enough.patterns[0].high is not None:
        return False
    size = next(enough.patterns[0].from_size(1, 1))
    from_there = SizeSet.of_range(range(size, 2**31))
    if not never(negate(condition.truth), accepted | {symbol: from_there}):
        return False
    is_met = substitute(condition.truth, found.sizes)
    found.sizes[symbol] = choose(is_met, found.sizes.get(symbol, symbol.expr), size)
    found.rules.setdefault(symbol, []).append(show(condition.truth))
    return True


def never(truth: Truth, domains: dict[Symbol, SizeSet] | None = None) -> bool:
    """Whether it is proved to hold at no size."""
    return find_sizes(truth, domains or {}, dict.fromkeys(symbols_of(truth), 1)) is NoSizes.NONE_EXIST
