"""`flemingviot qsd`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import flemingviot as fv
from flemingviot.cli import common


def qsd(
    model: Annotated[
        str,
        typer.Argument(
            help="A matrix file, or a packaged example: egg-crate, single-well, sis, three-wells."
        ),
    ],
    method: Annotated[
        str,
        Option(metavar="auto|exact|plain|swap|ins", help="auto is exact where that is cheap."),
    ] = "auto",
    absorbing: Annotated[
        list[str] | None,
        Option(metavar="STATES", help="Kill on entering these: 3,7,10-14 or @file."),
    ] = None,
    killing: Annotated[
        Path | None, Option(metavar="FILE", help="A killing rate per state; ignores the diagonal.")
    ] = None,
    kind: Annotated[
        str | None, Option(metavar="rates|transition|general", help="How to read the matrix.")
    ] = None,
    origins: Annotated[
        str | None, Option(metavar="rows|columns", help="Which of them the jumps start from.")
    ] = None,
    rtol: Annotated[
        float, Option(help="Stop when the rate's standard error is below this share of it.")
    ] = 0.01,
    seconds: Annotated[
        float | None, Option(help="Stop after this long in any case. [default: 60]")
    ] = None,
    particles: Annotated[
        float | None, Option(metavar="N", help="Particles per replica; pairs for swap and ins.")
    ] = None,
    time: Annotated[
        float | None, Option(help="Model time to run; turns off --rtol and the default --seconds.")
    ] = None,
    burn_in: Annotated[
        float | None, Option(help="Model time to discard. [default: about a quarter]")
    ] = None,
    replicas: Annotated[
        int | None, Option(help="Independent systems. [default: 8, or 4 for pairs]")
    ] = None,
    shards: Annotated[int, Option(help="Parts into which each replica is split.")] = 1,
    no_check: Annotated[
        bool, Option("--no-check", help="Skip the extra runs that look for finite-N bias.")
    ] = False,
    swap_rate: Annotated[float | None, Option(help="The rate A of --method swap.")] = None,
    seed: common.Seed = None,
    threads: common.Threads = None,
    ray: common.Ray = None,
    checkpoint_seconds: common.CheckpointSeconds = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    plot: common.Plot = None,
) -> None:
    """Find where a killed chain lingers, and how fast it is absorbed."""
    effort = fv.Effort(rtol, seconds, particles, time, burn_in, replicas, not no_check, shards)
    with common.outputs(as_json, plot) as finish:
        result = fv.qsd(
            model,
            method=method,
            seed=seed,
            absorbing=common.one_set(absorbing, "--absorbing"),
            killing=killing,
            kind=kind,
            origins=origins,
            swap_rate=swap_rate,
            effort=effort,
            resources=fv.Resources(threads, ray=ray, checkpoint_seconds=checkpoint_seconds),
            out=out,
            overwrite=overwrite,
        )
        finish(result)
