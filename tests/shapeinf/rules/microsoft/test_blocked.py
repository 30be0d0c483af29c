import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

import shapeinf
from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


@pytest.mark.parametrize("channels, padded", [(12, 16), (32, 32), (8, None), (20, None)])
def test_padded_channels_are_known_only_if_every_block_size_gives_the_same(channels, padded):
    body = f"""blocked = com.microsoft.nchwc.ReorderInput <channels_last=1> (x)
        y = com.microsoft.nchwc.ReorderOutput <channels={channels}> (blocked)"""
    shapes = shapeinf.infer(model(f"float[1,3,5,{channels}] x", body, com_microsoft_nchwc=1)).shapes
    assert shapes["blocked"][1].constant == padded
    assert shapes["y"].static == (1, channels, 3, 5)


@pytest.mark.skipif(
    all(kernel.op_name != "ReorderInput" for kernel in get_all_opkernel_def()),
    reason="onnxruntime has no blocked layout for this processor",
)
@pytest.mark.parametrize("channels_last, dims", [(0, "N,12,H,2"), (1, "N,H,2,12")])
def test_reorder_and_pool(channels_last, dims):
    body = f"""blocked = com.microsoft.nchwc.ReorderInput <channels_last={channels_last}> (x)
        pooled = com.microsoft.nchwc.GlobalMaxPool(blocked)
        y = com.microsoft.nchwc.ReorderOutput <channels=12, channels_last={channels_last}> (pooled)"""
    agrees_with_onnxruntime(model(f"float[{dims}] x => blocked, y", body, com_microsoft_nchwc=1), range(1, 3))
