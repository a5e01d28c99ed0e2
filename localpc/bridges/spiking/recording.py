"""What a circuit did in one run."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from hardware.counting.ledger import Ledger
from localpc.bridges.spiking.spikes import Spikes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Recording:
    outputs: NDArray[Any] = field(repr=False)  # of each forward pass, before the sample's update
    spikes: int
    ledger: Ledger | None  # None for the rate code
    ticks: int  # for each sample
    forward_ticks: int  # of those
    populations: list[Spikes] = field(repr=False)  # empty unless the run was told to record

    @property
    def spikes_per_sample(self) -> float:
        return self.spikes / len(self.outputs)

    def raster(self) -> "Figure":
        from localpc.bridges.spiking.raster import draw  # noqa: PLC0415 - matplotlib is slow to import

        if not self.populations:
            raise ValueError("raster: no spikes were kept; run with record=True")
        return draw(self.populations, len(self.outputs), self.ticks, self.forward_ticks)
