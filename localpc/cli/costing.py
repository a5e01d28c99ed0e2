"""`localpc cost` and `chips`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

import localpc
from hardware.pricing.chips import DEFAULT_CHIP, known_chips, profile_path
from localpc.cli.cost_tables import print_costs
from localpc.cli.plumbing import PICTURES, JsonFlag, explains_errors, fail, takes_options
from localpc.cli.subjects import LEFT_TO_THE_RUN
from localpc.costs.comparison import SAMPLES
from localpc.costs.curves import checked_accuracy
from neurons.paths import checked_output


@explains_errors
@takes_options(LEFT_TO_THE_RUN)
def cost(
    run: Annotated[Path | None, typer.Argument(help="Folder written by train --out.")] = None,
    chip: Annotated[
        str, typer.Option(help=f"all, TOML files, or some of {', '.join(known_chips())}.")
    ] = DEFAULT_CHIP,
    samples: Annotated[int, typer.Option(help="Training samples to count on.")] = SAMPLES,
    accuracy: Annotated[
        float | None, typer.Option(help="Give a counted run's energy to reach this, from 0 to 1.")
    ] = None,
    beside: Annotated[
        list[Path] | None, typer.Option(help="Another counted run, for its curve.")
    ] = None,
    figure: Annotated[Path | None, typer.Option(help="Draw to this .png, .svg or .pdf.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the estimates to this file.")] = None,
    ledger_csv: Annotated[Path | None, typer.Option(help="Write the counts to this file.")] = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Count a network's work and price it. --chip, --rule and --schedule take lists with commas."""
    figure = figure and checked_output("figure", figure, PICTURES)
    csv = csv and checked_output("csv", csv)
    ledger_csv = ledger_csv and checked_output("ledger-csv", ledger_csv)
    files = [file.resolve() for file in (figure, csv, ledger_csv) if file]
    if len(set(files)) < len(files):
        fail("two of --figure, --csv and --ledger-csv name one file; give each its own")
    if accuracy is not None:
        checked_accuracy(accuracy)
        if not (beside or (run and localpc.load(run).counted)):
            fail("accuracy: needs a counted run; train with --count and --out, and name its folder")
    given = {name: value for name, value in options.items() if value is not None}
    report = localpc.cost(run, chip=chip, samples=samples, beside=beside or (), **given)
    for reason in report.skipped:
        typer.echo(f"note: {reason}", err=True)
    if figure:
        report.figure().savefig(figure, dpi=150)
    if csv:
        report.write_csv(csv)
    if ledger_csv:
        report.write_ledger_csv(ledger_csv)
    if as_json:
        typer.echo(json.dumps(report.as_dict(accuracy), allow_nan=False))
    else:
        print_costs(report, accuracy)


@explains_errors
def chips(
    chip: Annotated[str | None, typer.Argument(help="A chip's name, or a TOML file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the chips, or check and print one's profile, which is a template for your own."""
    loaded = {name: localpc.load_chip(name) for name in ([chip] if chip else known_chips())}
    if as_json:
        typer.echo(json.dumps({name: each.as_dict() for name, each in loaded.items()}))
    elif chip:
        typer.echo(profile_path(chip).read_text(encoding="utf-8-sig"), nl=False)
    else:
        table = Table("--chip", "about", box=None, pad_edge=False)
        for name, each in loaded.items():
            table.add_row(name, f"{each.name}. {each.about}")
        Console(markup=False).print(table)
