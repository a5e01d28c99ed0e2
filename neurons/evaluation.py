"""Records an expression on a tape, with the kernels that every back end has."""

from collections.abc import Callable
from typing import Any

from neurons.backend import Array, Backend, Tape
from neurons.expressions import Call, Expression, Sum, Variable, nodes_of
from neurons.pointwise import Pointwise


def record_expression(
    backend: Backend, tape: Tape, out: Array, expression: Expression, array: Callable[[Any], Array]
) -> None:
    """out = the expression, which may read `out`. `array` gives each variable's array."""
    if isinstance(expression, Variable):
        backend.mix(tape, out, [(1.0, array(expression))])
        return
    results: dict[Expression, Array] = {}
    nodes, scratches = nodes_of(expression), 0
    for node in nodes:
        if isinstance(node, Variable):
            results[node] = array(node)
            continue
        results[node] = out
        if node is not nodes[-1]:
            results[node] = backend.scratch(f"expression {scratches}", out.shape)
            scratches += 1
        _record_node(backend, tape, node, results)


def _record_node(
    backend: Backend, tape: Tape, node: Expression, results: dict[Expression, Array]
) -> None:
    out = results[node]
    match node:
        case Call(function, arguments, constants):
            arrays = tuple(results[argument] for argument in arguments)
            backend.apply(tape, out, Pointwise(function, arrays, constants))
        case Sum(terms, constant):
            backend.mix(tape, out, [(factor, results[term]) for factor, term in terms])
            if constant:
                backend.apply(tape, out, Pointwise("shift", (out,), (constant,)))
        case _:
            raise TypeError(f"no back end can work out a {type(node).__name__}")
