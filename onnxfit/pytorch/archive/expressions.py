"""Sizes, which PyTorch gives to sympy's `eval`, and guards, which it gives to `exec`. Both must be arithmetic."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from onnxfit.pytorch.archive.refusal import UntrustedError

_SYMBOL = r"(s|u|zf|zuf)\d+"
_SIZE_NAME = re.compile(rf"{_SYMBOL}|oo|int_oo|nan|true|false")
_SIZE_STRINGS = {"Symbol": re.compile(_SYMBOL), "Float": re.compile(r"[-+]?(\d+\.?\d*(e[-+]?\d{1,3})?|inf)")}
"""Any other function would evaluate a string."""
_SIZE_FUNCTION = re.compile(
    r"""Integer|Rational|Add|Mul|Pow|Max|Min|Abs|floor|ceiling|Piecewise|ExprCondPair|And|Or|Not
    |Eq|Ne|Lt|Le|Gt|Ge|Equality|Unequality|(Strict)?(Less|Greater)Than
    |(Floor|Ceil|Clean|FloatTrue|IntTrue)Div|(Python)?Mod|ModularIndexing|Where|Identity|[LR]Shift
    |(Ceil|Floor|Trunc|Round)ToInt|(Trunc)?ToFloat|RoundDecimal|PowByNatural|FloatPow
    |IsNonOverlappingAndDenseIndicator|OpaqueUnaryFn_[a-z2]+|BitwiseFn_bitwise_(and|or|xor)""",
    re.VERBOSE,
)
_MATH = r"sqrt|exp|log2?|a?(sin|cos|tan)h?"
_GUARD_NAME = re.compile(r"inf|math\.(inf|nan)")
_GUARD_FUNCTION = re.compile(
    rf"""min|max|abs|round|int|float|math\.(floor|ceil|trunc|pow|isnan|isfinite|{_MATH})
    |torch\.(sym_(int|float|min|max|not|ite|sqrt)|_sym_({_MATH}))
    |IsNonOverlappingAndDenseIndicator|cast_symbool_to_symint_guardless""",
    re.VERBOSE,
)
_INPUT = re.compile(r"L(\[(\d+|'[\w .:/+-]*')\])+(\.((size|stride)\(\)\[\d+\]|storage_offset\(\)))?")
_POWERS = ("Pow", "PowByNatural", "FloatPow", "LShift")
_LARGEST_EXPONENT = 1024


def vet_size(text: str) -> None:
    if not _is_arithmetic_text(text, _is_size_term):
        raise UntrustedError("a size that is not arithmetic", text)


def vet_guard(text: str) -> None:
    if not _is_arithmetic_text(text, _is_guard_term):
        raise UntrustedError("a guard that is not arithmetic on the inputs' sizes", text)


def _is_arithmetic_text(text: str, is_term: Callable[[ast.expr], bool]) -> bool:
    # With these characters, the text could parse differently once PyTorch has edited it and put it between quotes.
    if not (text.isascii() and text.isprintable()) or re.search(r'["#\\]', text):
        return False
    try:
        tree = ast.parse(text, mode="eval").body
        return _is_arithmetic(tree, is_term) and not any(map(_is_huge_power, ast.walk(tree)))
    except (SyntaxError, RecursionError, MemoryError):
        return False


def _is_arithmetic(node: ast.expr, is_term: Callable[[ast.expr], bool]) -> bool:
    match node:
        case ast.Constant(value):
            return isinstance(value, int | float)
        case ast.UnaryOp() | ast.BinOp() | ast.BoolOp() | ast.Compare() | ast.IfExp():
            operands = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
            return all(_is_arithmetic(operand, is_term) for operand in operands)
    return is_term(node)


def _is_size_term(node: ast.expr) -> bool:
    match node:
        case ast.Name(name):
            return bool(_SIZE_NAME.fullmatch(name))
        case ast.Call(ast.Name(name), [ast.Constant(str(text))], keywords) if name in _SIZE_STRINGS:
            are_flags = all(flag.arg and _is_arithmetic(flag.value, lambda _: False) for flag in keywords)
            return are_flags and bool(_SIZE_STRINGS[name].fullmatch(text))
        case ast.Call(ast.Name(name), operands, []) if _SIZE_FUNCTION.fullmatch(name):
            return all(_is_arithmetic(operand, _is_size_term) for operand in operands)
    return False


def _is_guard_term(node: ast.expr) -> bool:
    match node:
        case ast.Call(function, operands, []) if _GUARD_FUNCTION.fullmatch(ast.unparse(function)):
            return all(_is_arithmetic(operand, _is_guard_term) for operand in operands)
    text = ast.unparse(node)
    return bool(_INPUT.fullmatch(text) or _GUARD_NAME.fullmatch(text))


def _is_huge_power(node: ast.AST) -> bool:
    """Such as 9**9**9, which would take hours."""
    return (exponent := _exponent(node)) is not None and any(
        _exponent(part)
        or (isinstance(part, ast.Constant) and type(part.value) is int and part.value > _LARGEST_EXPONENT)
        for part in ast.walk(exponent)
    )


def _exponent(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.BinOp(_, ast.Pow() | ast.LShift(), exponent):
            return exponent
        case ast.Call(ast.Name(name), [_, exponent]) if name in _POWERS:
            return exponent
    return None
