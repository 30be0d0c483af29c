from onnx import defs

import shapeinf  # noqa: F401  (registers the built-in rules)
from shapeinf.engine.registry import find_rule


def test_every_version_of_every_operator_of_onnx_has_a_rule():
    schemas = defs.get_all_schemas_with_history()
    versions = {(each.domain, each.name, max(each.since_version, 1 if each.domain else 7)) for each in schemas}
    assert len(versions) > 500
    assert sorted(each for each in versions if find_rule(*each) is None) == []
