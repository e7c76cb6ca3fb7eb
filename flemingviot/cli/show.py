"""`flemingviot show`."""

from pathlib import Path
from typing import Annotated

import typer

import flemingviot as fv
from flemingviot.cli import common


def show(
    store: Annotated[Path, typer.Argument(help="A store that --out wrote.")],
    as_json: common.Json = False,
    plot: common.Plot = None,
) -> None:
    """Print the summary of a stored run, and draw its figure."""
    common.check_outputs(None, False, plot)
    common.present(fv.load(store), as_json, plot)
