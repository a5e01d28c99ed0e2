"""Modules that held public names in release 0.1, and where those are now.

A pickled network or run names them, and so may a program.
"""

import sys

MOVED = {
    "costs": "experiments.costs",
    "costs.comparison": "experiments.costs.comparison",
    "costs.curves": "experiments.costs.curves",
    "costs.report": "experiments.costs.report",
    "divergence": "model.divergence",
    "dynamics": "analysis",
    "dynamics.diagnosis": "analysis.diagnosis",
    "dynamics.ensemble": "analysis.ensemble",
    "dynamics.lengths": "analysis.lengths",
    "dynamics.norms": "analysis.norms",
    "dynamics.probes": "analysis.probes",
    "dynamics.starvation": "analysis.starvation",
    "dynamics.trace": "analysis.trace",
    "fitting": "training.epochs",
    "graphs": "model",
    "graphs.matrices": "model.matrices",
    "graphs.tasks": "experiments.query_tasks",
    "learning_rates": "training.learning_rates",
    "models": "model.building",
    "network": "model.network",
    "options": "experiments.options.options",
    "queries": "training.queries",
    "runs": "experiments.runs",
    "scoring": "training.scoring",
    "spiking": "bridges.spiking",
    "spiking.codes": "bridges.spiking.codes",
    "spiking.recording": "bridges.spiking.recording",
    "sweeps": "experiments.sweeps",
    "sweeps.driver": "experiments.sweeps.driver",
    "trainer": "training.trainer",
}


def keep_old_paths() -> None:
    """Once the package has imported all of them."""
    for old, new in MOVED.items():
        module = sys.modules[f"localpc.{old}"] = sys.modules[f"localpc.{new}"]
        parent, _, name = f"localpc.{old}".rpartition(".")
        setattr(sys.modules[parent], name, module)
