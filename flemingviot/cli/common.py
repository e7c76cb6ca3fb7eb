"""The options that every run takes, and how a result reaches the terminal."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from flemingviot.result import Result

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130

Seed = Annotated[int | None, typer.Option(help="Fix the random numbers. [default: a fresh seed]")]
Threads = Annotated[int | None, typer.Option(help="Threads to run on. [default: every core]")]
Out = Annotated[Path | None, typer.Option(metavar="STORE", help="Write a Zarr store here.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Let --out replace an earlier flemingviot store.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save the figure (.png, .svg or .pdf).")
]


def complain(message: str) -> None:
    """Print an error on standard error."""
    from flemingviot.result import printable

    print("error: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def check_outputs(out: Path | None, overwrite: bool, plot: Path | None) -> None:
    """Refuse a store or a figure that could not be written, before the run and not after it."""
    if out is not None:
        from cluster import store

        store.check_destination(out, overwrite)
    if plot is not None:
        from flemingviot import figures

        figures.check_destination(plot)


def present(result: "Result", as_json: bool, plot: Path | None) -> None:
    """Print the summary and save the figure."""
    print(json.dumps(result.summary) if as_json else result, flush=True)
    if plot is not None:
        result.plot(plot)


def finish(
    result: "Result", out: Path | None, overwrite: bool, as_json: bool, plot: Path | None
) -> None:
    """Hand over a run's result, and leave with the exit code of its verdict."""
    from flemingviot import result as results

    try:
        if out is not None:
            result.save(out, overwrite)
    finally:  # A full disk must not cost the user the answer.
        present(result, as_json, None if result.interrupted else plot)
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)
    if result.verdict == results.NOT_CONVERGED:
        raise typer.Exit(NOT_CONVERGED)
