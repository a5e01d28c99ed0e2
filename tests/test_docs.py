"""Every page and example runs, in this process and in a new folder. They are found by glob.

- The folder holds `photos/`, `flowers.csv`, `leaky.py`, and a few samples of each named data set in
  `data/`.
- A page's `python` blocks run in order as one script, which must print something. Keep them small.
- Each `localpc` command in an `sh` block must parse. It also runs, in order, if `can_run_small`
  says so: `train` for one epoch of at most 64 samples.
- A tutorial's `text` blocks are what it prints, but for numbers, which vary between processors.
- Each examples/*.py runs as `__main__` with `--quick`, and must print something.
"""

import inspect
import re
import runpy
import shlex
import sys
from dataclasses import fields
from itertools import pairwise
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import localpc
from localpc.cli.commands import app
from localpc.data.named.catalog import CATALOG
from tests.localpc.data import writers

pytestmark = pytest.mark.filterwarnings("ignore:this copy of")
ROOT = Path(__file__).parents[1]
DIGITS = localpc.load_data("digits")  # they stand in for files that a page does not make
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SLOW_COMMANDS = ("spike", "sweep", "study")  # they have tests of their own
OUTPUTS = ("--out", "--figure", "--csv", "--ledger-csv")
MADE_SMALL = {"train": ["--epochs", "1", "--train-samples", "64"]}


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def snippets(page):
    return blocks("python", page)


def words_of(output):
    return sorted(re.sub(r"\d[\d.,]*", "0", output).splitlines())


def commands(page):
    """The words after each `localpc` that starts a command, and the file that it prints to."""
    script = "".join(blocks("sh", page)).replace("\\\n", " ")
    found = []
    for line in re.findall(r"(?:^|&& )(?:\w+=\S+ )*(?:\S*/)?localpc ([^&|\n]*)", script, re.M):
        words = shlex.split(line, comments=True)
        found.append((words[:-2], words[-1]) if ">" in words else (words, None))
    return found


def parsed(words):
    group = typer.main.get_command(app)
    assert words[0] in group.commands
    return group.commands[words[0]].make_context(words[0], words[1:]).params


def can_run_small(words, given):
    """It needs no GPU, no large model, and no file that the page's commands have not made."""
    inputs = [
        part
        for before, word in pairwise(words)
        for part in word.split(",")
        if before not in OUTPUTS and re.search(r"/|\.[a-z]{3,4}$", part)
    ]
    data = given.get("data") or "digits"
    large = str(given.get("model")).startswith(("vgg", "resnet"))
    return (
        words[0] not in SLOW_COMMANDS
        and (data in CATALOG or Path(data).exists())
        and not (large and (words[0], given["model"]) != ("train", "vgg5"))
        and given.get("device") != "cuda"
        and given.get("precision") in (None, "strict")
        and all(Path(name.partition(":")[0]).exists() for name in inputs)
    )


def resolve_options(given):
    """As `train` would, on the data that it names, since a model may not fit smaller images."""
    options = {each.name: given[each.name] for each in fields(localpc.Options)}
    if given["model"].startswith("benchmarks/"):
        options["model"] = str(ROOT / given["model"])
    if given["data"] in CATALOG:
        localpc.Options(**options).resolved()
    else:
        localpc.Options(**options | {"data": "digits"}).resolved(data=DIGITS)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writers.photos(tmp_path / "photos")
    writers.written(tmp_path, {"flowers.csv": writers.table(writers.flowers())})
    first_rule = snippets(ROOT / "docs/guides/extending.md")[0].partition("\nrun = ")[0]
    writers.written(tmp_path, {"leaky.py": first_rule})
    for name in ("mnist", "fashion-mnist"):
        writers.write_idx(tmp_path / "data" / name)
    for write in (writers.cifar_10_binary, writers.cifar_100_binary, writers.tiny_imagenet):
        write(tmp_path / "data")


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_a_pages_snippets_run_in_order_and_print_something(page, capsys):
    exec("\n".join(snippets(page)), {"__name__": "__main__"})
    printed = capsys.readouterr().out
    assert printed
    if page.parent.name == "tutorials":
        assert words_of(printed) == words_of("".join(blocks("text", page)))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_a_pages_commands_parse_and_the_small_ones_run_in_order(page):
    for words, printed_to in commands(page):
        if not {"--help", "--version"} & set(words):
            given = parsed(words)
            if not can_run_small(words, given):
                if words[0] == "train" and not given["model"].endswith(".toml"):
                    resolve_options(given)
                continue
        if words[0] == "train" and "strict" in words:
            words += ["--lr", "1e-3"]  # one update has no warm-up, which this preset's rate needs
        result = CliRunner().invoke(app, words + MADE_SMALL.get(words[0], []))
        assert result.exit_code == 0, f"localpc {shlex.join(words)}\n{result.output}"
        if printed_to:
            Path(printed_to).write_text(result.stdout, encoding="utf-8")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_prints_something(example, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(example), "--quick"])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_has_each_public_name_once():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/reference/api/*.md"))
    assert sorted(re.findall(r"::: localpc\.(\w+)", pages)) == sorted(localpc.__all__)


def test_every_public_argument_is_documented():
    """In its own docstring, or in that of a class that it comes from. Options have their help."""
    lacking = []
    for name in set(localpc.__all__) - {"Options", "ZERO", "__version__"}:
        public = getattr(localpc, name)
        if isinstance(public, type) and issubclass(public, Exception):
            continue
        words = "".join(each.__doc__ or "" for each in getattr(public, "__mro__", [public]))
        documented = re.findall(r"^ +\**(\w+): ", words, re.MULTILINE)
        lacking += (
            f"{name}.{p}" for p in inspect.signature(public).parameters if p not in documented
        )
    assert lacking == []
