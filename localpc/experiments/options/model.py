"""The options of a run that say which network it trains."""

from dataclasses import dataclass
from typing import Any

from localpc.model.building import MODELS, build, checked_wiring, model_path
from localpc.model.network import Network
from localpc.model.rewiring import POOLS, rewire
from localpc.model.topologies import CONNECTIONS
from localpc.training.choices import option
from neurons.activations import ACTIVATIONS
from neurons.checks import one_of, positive
from neurons.layers import Shape


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: str = option(
        "Model", "A TOML file, mlp:256,256 for your own hidden widths, or one of", "mlp", MODELS
    )
    activation: str = option("Model", "Of the hidden modules", "relu", ACTIVATIONS)
    dtype: str = option("Model", "float32 or float64", "float32")
    connections: str = option("Model", "An mlp's, with commas", "forward", CONNECTIONS)
    convention: str = option("Model", "The activation: after or before the synapses", "after")
    module_precision: str | None = option("Model", "Weights of errors, as in hidden1=2,output=10")
    pool: str = option("Model", "What a pool takes", "max", POOLS)
    batch_norm: bool = option("Model", "Keep the model's batch norm", True)
    locally_connected: bool = option("Model", "Share no kernel between positions", False)

    def _built(self, input_shape: Shape, classes: int, seed: int) -> Network:
        wiring: Any = {n: getattr(self, n) for n in ("activation", "connections", "convention")}
        net = build(self.model, input_shape, classes, dtype=self.dtype, seed=seed, **wiring)
        changes = {n: getattr(self, n) for n in ("locally_connected", "pool", "batch_norm")}
        if self._precisions() or any(v != getattr(ModelOptions, n) for n, v in changes.items()):
            return rewire(net, precisions=self._precisions(), **changes)
        return net

    def _check_model(self) -> None:
        checked_wiring(self.model, self.connections, self.convention)
        one_of("pool", self.pool, POOLS)
        self._precisions()

    def _located_model(self) -> str:
        path = model_path(self.model)
        return str(path.absolute()) if path else self.model

    def _precisions(self) -> dict[str, float]:
        entries = self.module_precision.split(",") if self.module_precision else []
        try:
            pairs = [
                (name.strip(), float(value)) for name, value in (e.split("=") for e in entries)
            ]
        except ValueError:
            raise ValueError(
                f"module_precision: cannot read {self.module_precision!r}; write it as "
                "hidden1=2,output=10"
            ) from None
        if len(dict(pairs)) < len(pairs):
            raise ValueError("module_precision: a module is named twice; keep one")
        return {name: positive(f"module_precision: {name}", value) for name, value in pairs}
