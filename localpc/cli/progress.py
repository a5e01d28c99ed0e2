"""The progress bar of `localpc train`."""

from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn

from localpc.data.dataset import Dataset
from localpc.experiments.options.options import Options
from localpc.output import terminal
from localpc.training.epochs import Epoch, Watcher
from localpc.training.trainer import Trainer

MOST_LINES = 50  # with more epochs than this, print every tenth


class TrainingProgress(Watcher):
    """Writes to standard error, which leaves standard output to the result."""

    def __init__(self) -> None:
        self._bar = terminal.progress_bar(
            TextColumn("epoch {task.fields[epoch]}/{task.fields[epochs]}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("left  {task.description}"),
        )
        self._console = self._bar.console

    def __enter__(self) -> "TrainingProgress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def planned(self, options: Options, data: Dataset) -> None:
        self._options, self._epochs = options, options.epochs or 0
        names = ("training", "test", "validation")
        sizes = (f"{len(split):,} {name}" for name, split in zip(names, data.splits, strict=False))
        self._console.print(
            f"{', '.join(sizes)} samples of {'x'.join(map(str, data.input_shape))}, "
            f"in {len(data.classes):,} classes"
        )

    def started(self, trainer: Trainer, updates: int) -> None:
        o, size = self._options, trainer.net.footprint
        sweeps = f"{o.steps} {o.schedule} steps at rate {o.rate}"
        settling = "one pass" if trainer.inference.schedule.one_pass else sweeps
        self._console.print(
            f"{o.model} on {o.data}: {size.parameters:,} parameters, {size.neurons:,} neurons, "
            f"{size.connections:,} connections\nrule {o.rule}, {settling}, "
            f"on {trainer.computes_on}"
        )
        if o.rule == "meta" and settling == sweeps and not trainer.net.graph.is_chain:
            self._console.print(
                "note: sweeps do not collapse across skip connections; "
                "--schedule wave takes their equilibrium in one pass"
            )
        self._task = self._bar.add_task(
            "compiling kernels", total=updates, epoch=1, epochs=self._epochs
        )
        self._bar.start()

    def resumed(self, epochs: int, updates: int) -> None:
        self._console.print(f"resuming after update {updates:,}, with {epochs} epochs done")
        self._bar.reset(self._task, completed=updates)
        self._bar.update(self._task, epoch=min(epochs + 1, self._epochs))

    def updated(self, loss: float) -> None:
        self._bar.update(self._task, advance=1, description=f"loss {loss:.4f}")

    def finished(self, epoch: Epoch) -> None:
        self._bar.update(self._task, epoch=min(epoch.epoch + 1, self._epochs))
        if self._epochs <= MOST_LINES or epoch.epoch % 10 == 0 or epoch.epoch == self._epochs:
            held_out = epoch.validation_accuracy
            validation = "" if held_out is None else f"validation {held_out:7.2%}  "
            self._console.print(
                f"epoch {epoch.epoch:>{len(str(self._epochs))}}  loss {epoch.train_loss:.4f}  "
                f"train {epoch.train_accuracy:7.2%}  {validation}"
                f"test top-1 {epoch.test_accuracy:7.2%}  "
                f"top-5 {epoch.test_top5:7.2%}  {epoch.seconds:.2f} s"
            )
