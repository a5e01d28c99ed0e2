"""Writes the stored runs of the current format. Once a format is released, leave its runs alone.

python -m tests.localpc.make_stored_runs
"""

import shutil
import signal
from contextlib import suppress
from pathlib import Path

import localpc
from localpc.experiments.storage.run_format import FORMAT
from tests.localpc.test_resuming import After

OPTIONS = {"model": "mlp:8", "epochs": 3, "lr": 0.02, "validation": 0.1, "augment": True}
OPTIONS |= {"count_every": 5, "device": "cpu", "data_dir": "/data"}

if __name__ == "__main__":
    folder = Path(__file__).parent / f"run_format_{FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    localpc.train(out=folder / "finished", **OPTIONS)
    graph = {"model": "mlp:6", "connections": "skip,lateral", "module_precision": "hidden1=2"}
    graph |= {"feedback": "kolen-pollack", "dale": 0.8, "message_bits": 12, "rule": "ipc"}
    localpc.train(out=folder / "graph", rate=0.1, **OPTIONS | graph | {"epochs": 1})
    with suppress(KeyboardInterrupt):
        interrupt = After(27, lambda: signal.raise_signal(signal.SIGINT))
        localpc.train(out=folder / "interrupted", watcher=interrupt, **OPTIONS)
