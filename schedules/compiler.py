"""From a rule and a schedule to the plain program: every message sent, and no shortcut taken."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from neurons.graph import Graph, Projection
from schedules.inference import NOISE, PASSES, Inference
from schedules.losses import Loss, SquaredError
from schedules.program import (
    ZERO,
    FeedBack,
    Inputs,
    Learn,
    Operation,
    Phase,
    Predict,
    Program,
    Slot,
    Update,
)
from schedules.site import Site
from schedules.sweeps import Group, Wave

MOST_MOVES = 100_000


def training_program(
    graph: Graph, inference: Inference, loss: Loss, labels: bool = True
) -> Program:
    """Clamp the input, and the output if there are labels. Then start, settle, and learn."""
    if not (labels or graph.incoming(graph.input)):
        raise ValueError(
            f"labels: without them only the input can be in error, and nothing predicts "
            f"{graph.input}; add a projection to it, as --connections backward does"
        )
    compiler = _Compiler(graph, inference, loss, {graph.input, *[graph.output] * labels})
    source, output = compiler.sites[graph.input], compiler.sites[graph.output]
    answer, target = output.memory("answer"), output.state if labels else None
    first, closing = [*compiler.feed_forward()], [*compiler.close_cycles()]
    if graph.outgoing(graph.output):  # the label is about to spread
        first += [answer.set(output.prediction), *closing]
    else:
        first += [*closing, answer.set(output.prediction)]
    miss, aiming = (answer, output.state), []
    if not labels:
        miss = source.memory("answer"), source.state
        first.append(miss[0].set(source.prediction))
    elif aim := list(inference.rule.aim(output)):
        target = output.memory("label")
        miss, aiming = (answer, target), [*compiler.compare([graph.output]), *aim]
        first.insert(0, output.state.set(target))
    phases = (
        Phase("forward", tuple(first)),
        *compiler.settle(aiming, learn=inference.rule.incremental),
        Phase("learning", tuple(compiler.learn())),
    )
    return Program(phases, source.state, target, answer, miss, gain=inference.rule.gain)


def prediction_program(graph: Graph, inference: Inference | None) -> Program:
    """Clamp only the input. A feed-forward pass leaves no error, unless the graph is recurrent."""
    source, answer = Site(graph, graph.input).state, Site(graph, graph.output).prediction
    if not graph.recurrent:
        activity = {m.name: Site(graph, m.name).prediction for m in graph.modules} | {
            graph.input: source
        }
        operations = tuple(
            Predict(m.name, tuple((p.name, activity[p.source]) for p in graph.incoming(m.name)))
            for m in graph.modules[1:]
        )
        return Program((Phase("forward", operations),), source, None, answer)
    if inference is None:
        raise ValueError("predict: a recurrent network must settle first; use Trainer.predict")
    if inference.query_steps is not None:
        inference = replace(inference, steps=inference.query_steps)
    compiler = _Compiler(graph, inference, SquaredError(), {graph.input})
    return Program(compiler.answering(), source, None, compiler.reading(graph.output))


@dataclass(frozen=True)
class Question:
    """Names of modules."""

    clamped: frozenset[str]
    partly_clamped: frozenset[str]  # their `clamp` is NaN where a unit is free
    started: frozenset[str]  # from their `initial`
    measured: bool = True  # keep first errors and residuals; off when counting


def query_program(
    graph: Graph, inference: Inference, loss: Loss, question: Question
) -> tuple[Program, dict[str, Slot]]:
    """The program, and where it leaves each module's value.

    Its steps can be run again and again. The last leaves each moving module's `residual`.
    """
    compiler = _Compiler(graph, inference, loss, question.clamped, question)
    sites = compiler.sites
    given = (
        *(sites[name].state for name in question.clamped),
        *(sites[name].memory("clamp") for name in question.partly_clamped),
        *(sites[name].memory("initial") for name in question.started),
    )
    readings = {name: compiler.reading(name) for name in sites}
    program = Program(compiler.answering(), None, None, readings[graph.output], given=given)
    return program, readings


class _Compiler:
    """Every phase leaves all predictions and errors up to date for the next."""

    def __init__(
        self,
        graph: Graph,
        inference: Inference,
        loss: Loss,
        clamped: Collection[str],
        question: Question | None = None,
    ) -> None:
        self.inference, self.rule, self.loss = inference.on(graph), inference.rule, loss
        self.clamped, self.question = clamped, question
        self.sites = {module.name: Site(graph, module.name) for module in graph.modules}
        self.partly_clamped = question.partly_clamped if question else frozenset()
        # A free output that nothing reads would only follow its prediction, and end with no error.
        pinned = graph.output in {*clamped, *self.partly_clamped}
        self.idle = () if pinned or graph.outgoing(graph.output) else (graph.output,)
        self.graph = graph.freeing(self.sites.keys() - {*clamped, *self.idle})

    def reading(self, name: str) -> Slot:
        return self.sites[name].prediction if name in self.idle else self.sites[name].state

    def answering(self) -> tuple[Phase, ...]:
        return Phase("forward", (*self.feed_forward(), *self.close_cycles())), *self.settle()

    def feed_forward(self) -> Iterator[Operation]:
        for name in self.graph.predicted:
            if name != self.graph.input or name in self.graph.hidden:
                forward = filter(self.graph.runs_forward, self.graph.incoming(name))
                yield Predict(name, self._inputs(forward))
            if name in self.graph.hidden:
                yield from self._start(self.sites[name])

    def close_cycles(self) -> Iterator[Operation]:
        yield from self._send(self.graph.recurrent)
        cycling = self.graph.recurrent and self.inference.start == "passes"
        for name in self.graph.hidden * PASSES if cycling else ():
            if not (self.question and name in self.question.started):
                site = self.sites[name]
                yield site.state.set(site.prediction)
                yield from self._hold(site)
                yield from self._send(self.graph.outgoing(name))

    def settle(self, first: Iterable[Operation] = (), learn: bool = False) -> Iterator[Phase]:
        measured = bool(self.question and self.question.measured)
        sites = [self.sites[name] for name in self.graph.predicted if measured]
        copies = (site.memory("first_error").set(site.error) for site in sites)
        yield Phase("inference", (*first, *self.compare(self.graph.predicted), *copies))
        steps, schedule = self.inference.steps, self.inference.schedule
        moves = steps * max(sum(map(len, schedule.phases(self.graph, 0))), 1)
        if moves > MOST_MOVES:
            raise ValueError(
                f"steps: these would move modules {moves:,} times, and a program holds at most "
                f"{MOST_MOVES:,} moves; use fewer steps"
            )
        for step in range(steps):
            if learn and step:
                yield Phase("learning", (*self.learn(), Update()), step - 1)
                fresh = *self._send(self.graph.projections), *self.compare(self.graph.predicted)
                yield Phase("inference", fresh, step - 1)
            for group in schedule.phases(self.graph, step):
                moving = self._move(group, measured and step == steps - 1)
                yield Phase("inference", tuple(moving), step, tuple(group))

    def learn(self) -> Iterator[Operation]:
        for name in self.graph.hidden:
            yield from self.rule.finish(self.sites[name])
        for name in reversed(self.graph.predicted):
            inputs = self._inputs(self.graph.incoming(name), learning=True)
            yield Learn(self.sites[name].error, inputs, self.rule.gain)

    def compare(self, names: Iterable[str]) -> Iterator[Operation]:
        for name in names:
            site = self.sites[name]
            if name in self.idle:
                yield site.error.set(ZERO)
            elif name in self.graph.hidden:
                yield from self.rule.compare(site)
            else:
                loss = self.loss if name == self.graph.output else SquaredError()
                yield from loss.compare(site)
                if site.precision != 1:
                    yield site.error.set(site.precision * site.error)

    def _start(self, site: Site) -> Iterator[Operation]:
        yield from self.rule.start(site)
        if self.question and site.name in self.question.started:
            yield site.state.set(site.memory("initial"))
        elif self.inference.start == "zeros":
            yield site.state.set(ZERO)
        elif self.inference.start == "noise":
            yield site.state.apply("gaussian")
            yield site.state.set(NOISE * site.state)
        yield from self._hold(site)

    def _hold(self, site: Site) -> Iterator[Operation]:
        if site.name in self.partly_clamped:
            yield site.state.apply("held", site.state, site.memory("clamp"))

    def _move(self, group: Group, measured: bool) -> Iterator[Operation]:
        for name in group:
            if name not in self.graph.hidden:
                raise ValueError(f"schedule: only hidden modules can move, and {name!r} is not one")
            for projection, message in self.sites[name].messages.items():
                yield FeedBack(self.sites[projection.target].error, message)
        changed: list[Projection] = []
        for name in group:
            site, rate = self.sites[name], self.inference.rate
            if measured:
                yield site.memory("residual").set(site.error - site.feedback)
            if isinstance(self.inference.schedule, Wave):
                rate /= site.precision  # the whole way to its equilibrium
            operations = [*self.rule.integrate(site, rate), *self._hold(site)]
            yield from operations
            if any(self.rule.activity(site) in operation.writes for operation in operations):
                changed += self.graph.outgoing(name)
        yield from self._send(changed)
        yield from self.compare(dict.fromkeys([*group, *(p.target for p in changed)]))

    def _send(self, projections: Iterable[Projection]) -> Iterator[Operation]:
        by_target: dict[str, list[Projection]] = {}
        for projection in projections:
            by_target.setdefault(projection.target, []).append(projection)
        for target, fresh in by_target.items():
            held = tuple(p.name for p in self.graph.incoming(target) if p not in fresh)
            yield Predict(target, self._inputs(fresh), held)

    def _inputs(self, projections: Iterable[Projection], learning: bool = False) -> Inputs:
        def carried(site: Site) -> Slot:
            if site.name in self.clamped:
                return site.state
            return self.rule.presynaptic(site) if learning else self.rule.activity(site)

        return tuple((p.name, carried(self.sites[p.source])) for p in projections)
