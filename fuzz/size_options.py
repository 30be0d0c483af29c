"""Fuzz --shape, --dim and --value: any text is understood or refused, and a shape that is understood reads back."""

import sys

import atheris

with atheris.instrument_imports(include=["onnxfit.size_syntax"]):
    from onnxfit.size_syntax import parse_request, parse_shapes

from shapeinf import SizeError

# Coverage cannot see into a regular expression, so bytes pick among the words that the syntax is made of.
WORDS = [*"0123456789,;:=xX*?-+._'\"[]() \n", "..", "224", "-1", "a", "N", "a:0", "None", "true", "nan", "torch.Size"]


def one_input(data: bytes) -> None:
    for text in (data.decode(errors="surrogateescape"), "".join(WORDS[byte % len(WORDS)] for byte in data)):
        for inputs in (["a"], ["a", "a:0", "0"]):
            for options in (([text], [], []), ([], [text], []), ([], [], [text])):
                try:
                    request = parse_request(*options, inputs)
                except SizeError:
                    continue
                for shape in request.shapes.values():
                    assert parse_shapes([str(shape)], ["a"]) == {"a": shape}, text


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
