"""All the rules, by name. Importing a module registers those in it."""

from onnxfit.rules import (  # noqa: F401
    ambiguity,
    assumed,
    configuration,
    declarations,
    default_session,
    deployment,
    float16,
    foreign,
    loading,
    sampling,
    size_conditions,
    sizes,
    tracing,
    unchecked,
    validity,
)
from onnxfit.rules.registry import REGISTERED

RULES = {rule.name: rule for rule in sorted(REGISTERED, key=lambda rule: rule.name)}
LINT_RULES = {name: rule for name, rule in RULES.items() if rule.in_lint}
