import pytest
import torch

import localpc
from hardware.counting.footprint import Footprint, compartments, footprint
from localpc import Conv, Dense


def test_a_dense_network():
    graph = localpc.chain((8,), [Dense(6), localpc.BatchNorm(), Dense(3)])
    assert footprint(graph) == Footprint(neurons=8 + 2 * 9, connections=66, parameters=66 + 9 + 12)


def test_the_sums_before_a_pool_are_held_wherever_the_pool_is_written():
    conv, pool, first = Conv(2, 1), localpc.MaxPool(2), localpc.Module("input")
    for carried, own in (([conv], [pool]), ([conv, pool], [])):
        last, projection = localpc.Module("out", own), localpc.Projection("input", "out", carried)
        assert compartments(localpc.Graph((1, 4, 4), [first, last], [projection]), "out") == 32


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 1, 1), ((2, 5), (3, 2), (3, 1))])
def test_taps_on_padding_are_not_connections(kernel, stride, padding):
    layer = Conv(4, kernel, stride, padding)
    ones = torch.ones(1, 3, 7, 6), torch.ones(4, 3, *layer.kernel)
    taps = torch.nn.functional.conv2d(*ones, stride=stride, padding=padding).sum()
    assert footprint(localpc.chain((3, 7, 6), [layer])).connections == taps
