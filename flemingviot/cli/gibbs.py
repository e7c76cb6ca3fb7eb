"""`flemingviot gibbs`."""

from typing import Annotated

import typer
from typer import Option

import flemingviot as fv
from flemingviot.cli import common


def gibbs(
    model: Annotated[
        str, typer.Argument(help="A reversible matrix, model or example, as for qsd: three-wells.")
    ],
    method: Annotated[
        str, Option(metavar="metropolis|tempering|infinite", help="infinite swaps infinitely fast.")
    ] = "tempering",
    absorbing: Annotated[
        list[str] | None, Option(metavar="STATES", help="Leave these out: 3,7,10-14 or @file.")
    ] = None,
    kind: common.Kind = None,
    origins: common.Origins = None,
    columns: common.Columns = None,
    rtol: Annotated[
        float, Option(help="Stop when each well's standard error is below this share of the law.")
    ] = 0.0025,
    seconds: common.Seconds = None,
    draws: Annotated[
        float | None,
        Option(metavar="M", help="Draws in all; turns off --rtol and the default --seconds."),
    ] = None,
    chains: Annotated[int, Option(help="Independent ladders.")] = 8,
    rungs: Annotated[
        int | None, Option(help="Temperatures in a ladder. [default: adapted]")
    ] = None,
    hottest: Annotated[
        float | None,
        Option(metavar="BETA", help="The ladder's least β, below 1. [default: from the barriers]"),
    ] = None,
    seed: common.Seed = None,
    threads: common.Threads = None,
    ray: common.Ray = None,
    checkpoint_seconds: common.CheckpointSeconds = None,
    out: common.Out = None,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
    plot: common.Plot = None,
) -> None:
    """Sample the stationary law of a reversible process, with its killing ignored."""
    sampling = fv.Sampling(rtol, seconds, draws, chains, rungs, hottest)
    resources = fv.Resources(threads, ray=ray, checkpoint_seconds=checkpoint_seconds)
    with common.outputs(as_json, plot) as finish:
        result = fv.gibbs(
            model,
            method=method,
            seed=seed,
            absorbing=common.one_set(absorbing, "--absorbing"),
            kind=kind,
            origins=origins,
            columns=columns,
            sampling=sampling,
            resources=resources,
            out=out,
            overwrite=overwrite,
        )
        finish(result)
