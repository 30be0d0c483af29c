"""Matrix products."""

from __future__ import annotations

from shapeinf.engine.context import Context
from shapeinf.engine.registry import shape_rule
from shapeinf.engine.values import Shape, Tensor

_INNER = "the inner dims of the product must match"


@shape_rule("MatMul")
def matmul(ctx: Context, a: Tensor, b: Tensor) -> Shape:
    ctx.expect(a.rank > 0 and b.rank > 0, "a scalar cannot be multiplied as a matrix")
    ctx.equal(a.shape[-1], b.shape[-min(2, b.rank)], _INNER)
    batch = ctx.broadcast(a.shape[:-2], b.shape[:-2], reason="the batch axes must broadcast")
    return Shape([*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ())])


@shape_rule("Gemm")
def gemm(ctx: Context, a: Tensor, b: Tensor, c: Tensor | None = None, *, transA: int = 0, transB: int = 0) -> Shape:
    rows, inner = ctx.shape(a, 2, "A")[:: -1 if transA else 1]
    expected, columns = ctx.shape(b, 2, "B")[:: -1 if transB else 1]
    ctx.equal(inner, expected, _INNER)
    if c is not None and c.known_shape is not None:
        ctx.broadcast_to(c.shape, [rows, columns], "C must broadcast to the product")
    return Shape([rows, columns])
