"""Brian2's objects for a graph.

A projection is one `Synapses`, from the source's representation to the target's errors. Activity
crosses it forwards and errors backwards, so that both meet at the weight that learns from them.
"""

import math
from textwrap import dedent
from typing import Any

import numpy as np

from localpc.bridges.spiking import equations
from localpc.bridges.spiking.codes import Code, Graded, Rate, Ternary
from localpc.bridges.spiking.simulator import brian2
from localpc.bridges.spiking.support import activation_of, dense_of
from localpc.training.trainer import Trainer
from neurons.graph import Projection

LEARN = {"when": "end", "order": 1}  # after the circuit has checked the sample


class Builder:
    """Objects and variables are numbered by the graph's order, since Brian2 limits names."""

    def __init__(self, trainer: Trainer, code: Code, clock: Any, sample_clock: Any) -> None:
        self._graph = graph = trainer.net.graph
        self._code, self._clock, self._sample_clock = code, clock, sample_clock
        self._dynamics = equations.DYNAMICS[type(trainer.inference.rule)]
        self._update = equations.update_of(trainer.optimizer)
        self._number = {module.name: index for index, module in enumerate(graph.modules)}
        self._number |= {p.name: index for index, p in enumerate(graph.projections)}
        self.plasticity: list[Any] = []  # what runs once a sample, while the circuit learns
        self.places: dict[str, tuple[Any, str]] = {}  # of each learned array: an object's variable
        self.transient: list[tuple[Any, str]] = []  # what each sample starts from zero

        self.representations = {name: self._representation(name) for name in graph.shapes}
        self.errors = {name: self._errors(name) for name in (*graph.hidden, graph.output)}
        for name in self.errors:
            self._link(name)
        self.synapses = {p.name: self._synapses(p) for p in graph.projections}

    def _representation(self, name: str) -> Any:
        graph, variables, statements, model = self._graph, ["z"], [], []
        if name in graph.hidden:
            returning = [f"feedback{self._number[p.name]}" for p in graph.outgoing(name)]
            variables += returning
            statements = [f"feedback = {' + '.join(returning)}", self._dynamics.representation]
            model = [*_declared("linked", "f", "error"), *_declared("shared", "follow", "rate")]
        sends = None if name == graph.output else "z"
        return self._population("representation", name, variables, model, statements, sends)

    def _errors(self, name: str) -> Any:
        graph = self._graph
        drives = [f"drive{self._number[p.name]}" for p in graph.incoming(name)]
        biases = {
            dense.key("bias"): f"bias{self._number[p.name]}"
            for p in graph.incoming(name)
            if "bias" in (dense := dense_of(graph, p.name)).arrays
        }
        returning = [f"feedback{self._number[p.name]}" for p in graph.outgoing(name)]
        activation = activation_of(graph, name)
        f, slope = (s.format(**vars(activation)) for s in equations.RESPONSES[type(activation)])
        statements = [f"u = {' + '.join([*drives, *biases.values(), 'extra'])}", f"f = {f}"]
        if name == graph.output:
            statements.append(equations.COMPARE)
        else:
            statements += [f"feedback = {' + '.join(returning)}", self._dynamics.errors]
        statements.append(f"delta = error * ({slope})")
        model = [
            *_declared("linked", "z", *returning),
            *_declared("shared", "rate", "compare"),
            *self._updater(*biases.values()),
        ]
        variables = [*drives, "extra", "f", "error", "delta"]
        feeds_back = any(p.source != graph.input for p in graph.incoming(name))
        sends = "delta" if feeds_back else None
        group = self._population("errors", name, variables, model, statements, sends)
        for key, bias in biases.items():
            self._learn(group, key, bias, "-delta")
        return group

    def _population(
        self,
        kind: str,
        module: str,
        variables: list[str],
        model: list[str],
        statements: list[str],
        sends: str | None,
    ) -> Any:
        firing = {}
        if sends and isinstance(self._code, Graded | Ternary):
            variables = [*variables, "sent", "jump", "fired"]
            model = [*model, "threshold : 1"]
            statements = [*statements, equations.jump(self._code, sends)]
            firing = {
                "threshold": f"abs({sends} - sent) > threshold",
                "reset": "sent += jump; fired += 1",
            }
        group = brian2.NeuronGroup(
            math.prod(self._graph.shapes[module]),
            "\n".join([*(f"{variable} : 1" for variable in variables), *model]),
            clock=self._clock,
            name=f"{kind}{self._number[module]}",
            **firing,
        )
        if firing:
            group.threshold = getattr(
                self._code, "threshold" if sends == "z" else "error_threshold"
            )
        if statements:  # errors first, so that a state can take its prediction in the same tick
            order = int(kind == "representation")
            group.run_regularly("\n".join(statements), when="groups", order=order)
        self.transient += [(group, variable) for variable in variables]
        return group

    def _link(self, name: str) -> None:
        """The two neurons of a unit read each other directly."""
        pair = self.representations[name], self.errors[name]
        for reader, holder in (pair, pair[::-1]):
            for variable, equation in reader.equations.items():
                if "linked" in equation.flags:
                    setattr(reader, variable, brian2.linked_var(holder, variable))

    def _synapses(self, projection: Projection) -> Any:
        number, model, pathways = self._number[projection.name], self._updater("w"), {}
        drive, feedback = f"drive{number}_post", f"feedback{number}_pre"
        feeds_back = projection.source != self._graph.input
        if isinstance(self._code, Rate):
            model.append(f"{drive} = w * z_pre : 1 (summed)")
            model += [f"{feedback} = w * delta_post : 1 (summed)"] * feeds_back
        else:
            pathways["on_pre"] = f"{drive} += w * jump_pre"
            if feeds_back:
                pathways["on_post"] = f"{feedback} += w * jump_post"
        synapses = brian2.Synapses(
            self.representations[projection.source],
            self.errors[projection.target],
            "\n".join(model),
            clock=self._clock,
            name=f"synapses{number}",
            **pathways,
        )
        dense = dense_of(self._graph, projection.name)
        targets, sources = np.indices(dense.arrays["weight"]).reshape(2, -1)
        synapses.connect(i=sources, j=targets)
        for updater in synapses.summed_updaters.values():
            updater.when = "synapses"  # as spikes do; Brian2's own place is a tick later
        heard = "z_pre" if isinstance(self._code, Rate) else "sent_pre"
        self._learn(synapses, dense.key("weight"), "w", f"-{heard} * delta_post")
        return synapses

    def _updater(self, *learned: str) -> list[str]:
        memory = [f"{name}_{kind}" for name in learned for kind in self._update.memory]
        scalars = [f"{name}_{kind}" for name in learned for kind in self._update.scalars]
        return [*(f"{name} : 1" for name in (*learned, *memory)), *_declared("shared", *scalars)]

    def _learn(self, owner: Any, key: str, variable: str, gradient: str) -> None:
        update = dedent(self._update.statements).format(w=variable)
        statements = f"{variable}_gradient = {gradient}\n{update}"
        runner = owner.run_regularly(statements, clock=self._sample_clock, **LEARN)
        runner.active = False
        self.plasticity.append(runner)
        self.places[key] = owner, variable


def _declared(flag: str, *names: str) -> list[str]:
    return [f"{name} : 1 ({flag})" for name in names]
