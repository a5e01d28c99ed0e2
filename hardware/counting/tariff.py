"""What each small piece of work counts as. docs/cost.md has the same rules as a table.

Synapses work only when a message reaches them. Neurons and their layers work whatever they hold.
"""

import math
from collections.abc import Collection

from hardware.counting.ledger import Counts
from hardware.footprint import parameters
from hardware.wiring import Wiring
from neurons.activations import Activation, Identity
from neurons.graph import Placed
from neurons.layers import AvgPool, BatchNorm, Pool
from neurons.plasticity import Normalize, Optimizer
from schedules.program import Apply, Compute, Mix, Slot, Softmax

MESSAGE = Counts(messages=1, state_reads=1)
# Messages are graded, so a weight always multiplies, even where the values happen to be 0 and 1.
SYNAPTIC_EVENT = Counts(
    synops_event=1, multiplies=1, adds=1, weight_reads=1, state_reads=1, state_writes=1
)
SHORTCUT_EVENT = Counts(adds=1, state_reads=1, state_writes=1)
RESET = Counts(state_writes=1)  # of a sum that is about to receive messages
BIAS = Counts(adds=1, weight_reads=1)
LEARNING_EVENT = Counts(synops_event=1, state_reads=1)  # a synapse looks at its other end
ACCUMULATION = Counts(plasticity_writes=1, adds=1, optimizer_reads=1, optimizer_writes=1)
COINCIDENCE = ACCUMULATION._replace(synops_effective=1, multiplies=1)
RUNNING_MEAN = Counts(multiplies=1, adds=2, weight_reads=1, weight_writes=1)
# Two sums and a scaling, for which the weight is written a second time.
NORMALIZATION = Counts(multiplies=2, adds=2, weight_reads=1, weight_writes=1, plasticity_writes=1)
# A comparison counts as an addition, and a root, a quotient or a random number as a multiplication.
FUNCTIONS = {
    **dict.fromkeys(("product", "quotient", "root", "uniform", "gaussian"), Counts(multiplies=1)),
    **dict.fromkeys(("sign", "round", "significant", "held"), Counts(adds=1)),
    "clip": Counts(adds=2),
    "copy": Counts(),
}


def integration(operation: Compute) -> Counts:
    """For each unit."""
    if isinstance(operation, Softmax):
        return Counts(multiplies=2, adds=4, state_reads=1, state_writes=1)
    if isinstance(operation, Apply):
        each = Counts(state_reads=len(operation.slots), state_writes=1)
        return each.plus(FUNCTIONS[operation.function])
    if not isinstance(operation, Mix):  # a total
        return Counts(adds=1, state_reads=1, state_writes=1)
    return Counts(
        multiplies=sum(abs(factor) != 1 for factor, _ in operation.terms),
        adds=max(len(operation.terms) - 1, 0),
        state_reads=len(operation.terms),
        state_writes=1,
    )


def upkeep(operation: Compute, lasting: Collection[Slot]) -> Counts:
    """Of a constraint, for each synapse. Only `lasting` values are in memory; the rest pass by."""
    writes = int(operation.out in lasting)
    return integration(operation)._replace(
        state_reads=0,
        state_writes=0,
        weight_reads=sum(slot in lasting for slot in operation.reads),
        weight_writes=writes,
        plasticity_writes=writes,
    )


def layer_forward(placed: Placed, training: bool) -> Counts:
    """All but the synapses' own work."""
    layer, outputs = placed.layer, math.prod(placed.output_shape)
    if isinstance(layer, Pool):
        taps = Wiring(placed).links * placed.output_shape[0]
        scalings = outputs if isinstance(layer, AvgPool) else 0
        return Counts(multiplies=scalings, adds=taps, state_reads=taps, state_writes=outputs)
    each = Counts(multiplies=1, adds=1, state_reads=1, state_writes=1)
    if isinstance(layer, BatchNorm):
        statistics = Counts(multiplies=1, adds=2, state_reads=1) if training else Counts()
        return each.plus(statistics)._replace(weight_reads=2).times(outputs)
    if isinstance(layer, Activation) and not isinstance(layer, Identity):
        return each.times(outputs)  # as one piece of a piecewise-linear table
    return BIAS.times(outputs if "bias" in placed.arrays else 0)


def layer_backward(placed: Placed) -> Counts:
    layer, outputs = placed.layer, math.prod(placed.output_shape)
    if isinstance(layer, AvgPool):
        return layer_forward(placed, training=True)
    if isinstance(layer, Pool):  # the error, the winner's place, and the sum that is there
        inputs = math.prod(placed.input_shape)
        return Counts(adds=outputs, state_reads=3 * outputs, state_writes=inputs + outputs)
    if isinstance(layer, BatchNorm):
        each = Counts(multiplies=3, adds=4, weight_reads=3, state_reads=4, state_writes=1)
        return each.times(outputs)
    if isinstance(layer, Activation) and not isinstance(layer, Identity):
        return Counts(multiplies=1, state_reads=2, state_writes=1).times(outputs)
    return Counts()


def layer_learning(placed: Placed) -> Counts:
    """Batch norm's scales and biases, whose gradients are sums that its feedback has made."""
    return ACCUMULATION.times(parameters(placed) if isinstance(placed.layer, BatchNorm) else 0)


def weight_update(optimizer: Optimizer, normalize: Normalize | None) -> Counts:
    """For each number. Its summed gradient is read and cleared, beside the optimiser's memory."""
    memory = optimizer.memory
    # A square root or a division counts as a multiplication.
    multiplies, adds = (7, 6) if optimizer.kernel == "adamw" else (2 + memory, 2 + memory)
    step = Counts(
        multiplies=multiplies,
        adds=adds,
        plasticity_writes=1,
        weight_reads=1,
        weight_writes=1,
        optimizer_reads=1 + memory,
        optimizer_writes=1 + memory,
    )
    return step.plus(NORMALIZATION) if normalize else step
