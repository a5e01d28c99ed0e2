"""`localpc spike`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

import localpc
from localpc.bridges.spiking.bridge import TARGETS
from localpc.bridges.spiking.codes import CODES
from localpc.bridges.spiking.options import DEFAULTS, OTHERS, SWEEPS
from localpc.bridges.spiking.pricing import Priced, price
from localpc.bridges.spiking.training import SpikingEpoch, SpikingRun
from localpc.cli.cost_tables import with_unit
from localpc.cli.files import checked_outputs, save_figure
from localpc.cli.plumbing import ChipsFlag, JsonFlag, explains_errors, fail, takes_options
from localpc.experiments.costs.comparison import chosen_chips
from localpc.output import terminal


def _spikes(about: str) -> Any:
    return typer.Option(help=about, rich_help_panel="Spikes")


@explains_errors
@takes_options(DEFAULTS | SWEEPS, hidden=OTHERS)
def spike(
    code: Annotated[str, _spikes(f"How neurons send values: {', '.join(CODES)}.")] = "graded",
    threshold: Annotated[float | None, _spikes("Change of activity that fires a spike.")] = None,
    error_threshold: Annotated[float | None, _spikes("The same for errors.")] = None,
    patience: Annotated[int | None, _spikes("Ticks to wait for ternary spikes.")] = None,
    target: Annotated[
        str, _spikes(f"Brian2's code: {' or '.join(TARGETS)}, which needs a C++ compiler.")
    ] = "numpy",
    chip: ChipsFlag = "all",
    figure: Annotated[
        Path | None,
        typer.Option(help="Draw the raster to this .png, .svg or .pdf, not to a new raster.png."),
    ] = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Train a dense network in spikes inside Brian2, draw a raster, and price the spikes."""
    chips = chosen_chips(chip)
    figure = checked_outputs(figure=figure).get("figure")
    if figure and code == "rate":
        fail("figure: the rate code has no spikes to draw; leave it out, or use another --code")
    settings = {"threshold": threshold, "error_threshold": error_threshold, "patience": patience}
    run = _train(code=code, target=target, **settings, **options)
    priced = price(run, chips)
    if priced:
        figure = figure or next(path for path in _raster_names() if not path.exists())
    # The results come first, so that a folder that cannot be written to does not lose them.
    if as_json:
        typer.echo(json.dumps(_record(run, priced, code, figure), allow_nan=False))
    else:
        _print(run, priced)
    if figure:
        save_figure(run.raster(), figure)
        typer.echo(f"raster saved to {figure}", err=as_json)


def _raster_names() -> Iterator[Path]:
    yield Path("raster.png")
    yield from (Path(f"raster-{number}.png") for number in count(2))


def _train(**arguments: Any) -> SpikingRun:
    bar = terminal.progress_bar()
    console = bar.console

    def report(epoch: SpikingEpoch) -> None:
        passes = {"train": epoch.training, "validation": epoch.validation, "test": epoch.test}
        scores = "  ".join(f"{name} {each.accuracy:7.2%}" for name, each in passes.items() if each)
        spikes = epoch.training.spikes_per_sample
        console.print(f"epoch {epoch.epoch}  {scores}  {spikes:,.0f} spikes a training sample")

    def advance(done: int, total: int) -> None:
        if done == 1:
            console.print(f"learning inside Brian2, in {total:,} updates of one sample")
        bar.update(task, completed=done, total=total)

    with bar:
        task = bar.add_task("learning", total=None)
        return localpc.spike(after_sample=advance, after_epoch=report, **arguments)


def _record(run: SpikingRun, priced: Priced | None, code: str, figure: Path | None) -> Any:
    history = [
        {
            "epoch": epoch.epoch,
            "train_accuracy": epoch.training.accuracy,
            "validation_accuracy": epoch.validation and epoch.validation.accuracy,
            "test_accuracy": epoch.test.accuracy,
            "spikes_per_sample": epoch.training.spikes_per_sample,
        }
        for epoch in run.history
    ]
    return {
        "test_accuracy": run.test_accuracy,
        "spikes_per_sample": run.spikes_per_sample,
        "spikes_per_prediction": run.prediction.spikes_per_sample,
        "ticks_per_sample": run.circuit.ticks,
        "epochs": len(history),
        **(priced.as_dict() if priced else dict.fromkeys(("synaptic_events", "chips"))),
        "figure": figure and str(figure),
        "code": {"name": code, **vars(run.circuit.code)},
        "options": asdict(run.options),
        "history": history,
    }


def _print(run: SpikingRun, priced: Priced | None) -> None:
    console = terminal.console()
    o = run.options
    console.print(f"{o.model} on {o.data}, by rule {o.rule} inside Brian2")
    console.print(f"test accuracy: {run.test_accuracy:.2%}")
    if not priced:
        console.print("The rate code has no spikes to draw or to price.")
        return
    events = {task: f"{number:,.0f}" for task, number in priced.events.items()}
    console.print(
        f"a training sample: {run.spikes_per_sample:,.0f} spikes, {events['training']} synaptic "
        f"events (backprop: {events['backprop']})\n"
        f"a prediction: {run.prediction.spikes_per_sample:,.0f} spikes, {events['prediction']} "
        "synaptic events\n"
    )
    headings, rows = ("training", "low", "high", "backprop", "prediction"), []
    for each in priced.chips:
        training, backprop, prediction = (
            each[task].energy_j for task in ("training", "backprop", "prediction")
        )
        amounts = (
            *((training.mid, training.low, training.high) if training else (None,) * 3),
            *(energy and energy.mid for energy in (backprop, prediction)),
        )
        cells = ("unknown" if amount is None else with_unit(amount, "J") for amount in amounts)
        rows.append((each["training"].chip.name, *cells))
    console.print(terminal.table(("Energy for a sample", *headings), rows, numbers=headings), "")
    for each in priced.chips:
        estimate = each["training"]
        if remarks := list(_remarks(estimate)):
            console.print(f"{estimate.chip.name}: {'; '.join(remarks)}.")


def _remarks(estimate: localpc.Estimate) -> Iterator[str]:
    if estimate.energy_j:
        yield from estimate.verdict.remarks
        if estimate.unknown:
            yield f"leaves out {', '.join(estimate.unknown)}"
