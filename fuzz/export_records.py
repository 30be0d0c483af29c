"""Fuzz the parser of the exporter's node records: it never raises, and it reads arguments as Python does."""

import ast
import re
import sys

import atheris

with atheris.instrument_imports(include=["converter.sampling.readers.fx_records"]):
    from converter.sampling.readers.fx_records import ResultOf, parse_record

RECORD = "%up : [num_users=1] = call_function[target=torch.ops.aten.upsample_nearest2d.vec](args = ({}), kwargs = {{}})"
# Coverage cannot see into a regular expression, so bytes pick among the words that a record is made of.
WORDS = [*"019-.e[]%_x,()", *[", "] * 6, "%x", "None", "True", "inf", "nan", "2.5", "e-07", "e+999", "[3, 256]"]


def as_python_reads(node: ast.expr) -> object:
    match node:
        case ast.List(entries) | ast.Tuple(entries):
            return tuple(map(as_python_reads, entries))
        case ast.Name(name):
            return ResultOf(name[2:]) if name.startswith("ZZ") else name
        case ast.UnaryOp(ast.USub(), ast.Name("inf")):
            return float("-inf")
    return ast.literal_eval(node)


def one_input(data: bytes) -> None:
    text = data.decode(errors="replace")
    parse_record(text)
    parse_record(RECORD.format(text))
    arguments = "".join(WORDS[byte % len(WORDS)] for byte in data)
    if record := parse_record(RECORD.format(arguments)):
        source = re.sub(r"(?<![\w.%])0+(?=\d)", "", arguments).replace("%", "ZZ")  # Python takes no leading zeros
        assert repr(record.arguments) == repr(as_python_reads(ast.parse(f"[{source}]", mode="eval").body)), arguments


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
