import numpy as np
import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


def words(shapes):
    return {"x": np.full(shapes["x"], "a b", object)}


@pytest.mark.parametrize(
    "shape, body",
    [
        ("A", 'y = StringNormalizer <locale="C"> (x)'),
        ("1,A", 'y = StringNormalizer <locale="C", stopwords=["a b"]> (x)'),
        ("A,B", "y, counts = StringSplit(x)"),
        ("A,B", 'y = RegexFullMatch <pattern="a"> (x)'),
        ("A,B", "t = Transpose(x) y = StringConcat(x, t)"),
    ],
)
def test_text(shape, body):
    agrees_with_onnxruntime(model(f"string[{shape}] x", body, 20), range(4), feeds=words, resolved=False)


@pytest.mark.parametrize("shape", ["A", "A,B"])
def test_ngram_counts(shape):
    body = """y = TfIdfVectorizer <mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0,
                                   ngram_counts=[0], ngram_indexes=[0,4], pool_int64s=[1,2]> (x)"""
    agrees_with_onnxruntime(model(f"int64[{shape}] x", body), range(3))
