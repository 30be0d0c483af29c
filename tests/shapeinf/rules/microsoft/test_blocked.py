import pytest

import shapeinf
from tests.support.graphs import model


@pytest.mark.parametrize("channels, padded", [(12, 16), (32, 32), (8, None), (20, None)])
def test_padded_channels_are_known_only_if_every_block_size_gives_the_same(channels, padded):
    body = f"""blocked = com.microsoft.nchwc.ReorderInput <channels_last=1> (x)
        y = com.microsoft.nchwc.ReorderOutput <channels={channels}> (blocked)"""
    shapes = shapeinf.infer(model(f"float[1,3,5,{channels}] x", body, com_microsoft_nchwc=1)).shapes
    assert shapes["blocked"][1].constant == padded
    assert shapes["y"].static == (1, channels, 3, 5)
