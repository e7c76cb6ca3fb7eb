"""`flemingviot qsd`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import flemingviot as fv
from flemingviot.cli import common
from flemingviot.cli.common import option


def qsd(
    run: common.RunOptions,
    model: Annotated[
        str,
        typer.Argument(
            help="A matrix file, a .toml or SBML model, file.py:name, or a packaged example such "
            "as egg-crate or epidemic."
        ),
    ],
    method: Annotated[
        str,
        option("auto|exact|plain|swap|ins|stratified", "auto picks the quickest that is right."),
    ] = "auto",
    absorbing: Annotated[
        list[str] | None,
        option("STATES", "Kill on entering these: 3,7,10-14 or @file. For SBML, a condition."),
    ] = None,
    killing: Annotated[
        Path | None, option("FILE", "A killing rate per state; ignores the diagonal.")
    ] = None,
    kind: common.Kind = None,
    origins: common.Origins = None,
    columns: common.Columns = None,
    rtol: Annotated[
        float, Option(help="Stop when the rate's standard error is below this share of it.")
    ] = 0.01,
    seconds: common.Seconds = None,
    particles: Annotated[
        float | None,
        option("N", "Particles per replica; pairs for swap and ins; per bin for stratified."),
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
    bins: Annotated[int | None, Option(help="The most bins for --method stratified.")] = None,
    features: Annotated[
        list[str] | None,
        option("FORMULA|FILE", "One thing to lay bins along; may be repeated. [default: found]"),
    ] = None,
    progress: Annotated[
        str | None,
        option("FORMULA|FILE", "The only such thing; for a matrix, a number per state."),
    ] = None,
    monitor: Annotated[
        str | None, option("NAME", "The observable that --rtol and the verdict are about.")
    ] = None,
) -> None:
    """Find where a killed process lingers, and how fast it is absorbed."""
    effort = fv.Effort(rtol, seconds, particles, time, burn_in, replicas, not no_check, shards)
    with common.outputs(run.as_json, run.plot) as finish:
        result = fv.qsd(
            model,
            method=method,
            absorbing=common.one_set(absorbing, "--absorbing"),
            killing=killing,
            kind=kind,
            origins=origins,
            columns=columns,
            swap_rate=swap_rate,
            bins=bins,
            features=features or None,
            progress=progress,
            monitor=monitor,
            effort=effort,
            **run.keywords,
        )
        finish(result)
