import pytest

import localpc
from localpc import AvgPool, Conv, Dense, Graph, MaxPool, Module, Projection
from tests.helpers import convnet, recurrent


def graph(names, *projections):
    return Graph((4,), map(Module, names), [Projection(*ends) for ends in projections])


def test_each_weighted_layer_starts_a_module_that_owns_its_pool():
    shapes = [(3, 9, 11), (9, 10, 5), (17, 5, 2), (32,), (6,), (4,)]
    assert list(convnet().shapes.values()) == shapes


def test_projections_that_do_not_run_forward_are_recurrent():
    assert [p.name for p in recurrent().recurrent] == ["a->a", "b->a"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: graph("xy", "xz"), "target: unknown name 'z'; choose from x, y"),
        (lambda: graph("xxy", "xy"), "'x' is given 2 times"),
        (lambda: graph("xy", "xy", "xy"), "'x->y' is given 2 times"),
        (lambda: graph("xhy", "xy", "hy"), "h: add a projection to it"),
        (lambda: graph("xhy", "xy", "xh"), "h: nothing reads it"),
        (lambda: graph("xhy", "xh", "hx"), "y: it is unreachable from x"),
        (
            lambda: graph("xhy", ("x", "h", [Dense(3)]), "hy", "xy"),
            r"x->y: gives shape \(4,\).*\(3,\)",
        ),
        (lambda: localpc.chain((1, 4, 4), [Dense(3)]), "put Flatten before it"),
        (lambda: localpc.chain((4,), [Conv(3)]), "needs an image"),
        (lambda: localpc.chain((1, 3, 3), [Conv(3), MaxPool(2)]), "does not fit a 1x1 map"),
        (lambda: localpc.chain((4,), [localpc.ReLU()]), "nothing to learn"),
        (lambda: localpc.Network(graph("xy", "xy")), "nothing to learn"),
        (lambda: Module("h", [Dense(3)]), "move them to a projection"),
        (lambda: Module("a->b"), "letters, digits and underscores"),
        (lambda: Projection("x", "y", [Dense(3), Dense(3)]), "put a module between them"),
        (lambda: Projection("x", "y", Dense(3)), "expected a list of layers"),
        (lambda: Dense(0), "Dense.units: must be at least 1"),
        (lambda: Dense(2.5), "Dense.units: expected a whole number"),
        (lambda: Conv(3, stride=2, padding="same"), "needs stride 1"),
        (lambda: AvgPool(2, padding=2), "at most half the kernel"),
        (lambda: localpc.HardTanh(1, 0), "HardTanh.low: must be below 0"),
    ],
)
def test_a_wrong_description_fails_where_it_is_made(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
