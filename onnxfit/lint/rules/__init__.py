"""The rules. Importing a module registers those in it."""

from onnxfit.lint.registry import REGISTERED
from onnxfit.lint.rules import ambiguity, declarations, deployment, sampling, sizes, tracing, validity  # noqa: F401

RULES = {rule.name: rule for rule in sorted(REGISTERED, key=lambda rule: rule.name)}
