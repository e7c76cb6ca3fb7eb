"""The map of a density along two axes, with the absorbing region and the routes to it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch

from flemingviot.runs.law_results import main_routes
from flemingviot.runs.result import Result
from flemingviot.wording import shortened

_MOST_DECADES, _MOST_CONTOURS, _MOST_ROUTES, _LONGEST_ASPECT = 14, 8, 4, 4.0
_REGION = {"facecolor": "0.8", "edgecolor": "0.3", "hatch": "///"}


def draw_plane(result: Result, name: str, axes: Axes) -> None:
    dimensions, density = result.variables[name]
    places = [getattr(result, dimension) for dimension in dimensions]
    names = [dimension.rpartition("_")[0] or dimension for dimension in dimensions]
    seen, top = density[density > 0], density.max()
    decades = min(np.log10(top / np.quantile(seen, 0.03)), _MOST_DECADES) if len(seen) else 0.0
    # Over less than two decades, a logarithm would show mostly noise.
    norm = LogNorm(top * 10**-decades, top) if decades > 2 else None
    shown = np.ma.masked_less_equal(density.T, 0 if norm is None else top * 10**-decades)
    mesh = axes.pcolormesh(*places, shown, shading="nearest", norm=norm, rasterized=True)
    axes.figure.colorbar(mesh, ax=axes, label="density")
    if norm is not None:
        powers = np.arange(
            np.floor(np.log10(top)), np.log10(top) - decades, -np.ceil(decades / _MOST_CONTOURS)
        )
        axes.contour(*places, shown, 10 ** powers[::-1], colors="white", linewidths=0.5)
    axes.set(xlabel=names[0], ylabel=names[1], xlim=axes.get_xlim(), ylim=axes.get_ylim())
    aspect = np.ptp(places[0]) / np.ptp(places[1])
    if 1 / _LONGEST_ASPECT < aspect < _LONGEST_ASPECT and f"v_{names[0]}" != names[1]:
        axes.set_aspect("equal")
    if handles := [*_draw_region(result, axes), *_draw_routes(result, names, axes)]:
        axes.legend(handles=handles, fontsize="x-small", loc="best")


def _draw_region(result: Result, axes: Axes) -> list[Patch]:
    if "absorbing_map" not in result.variables:
        return []
    dimensions, region = result.variables["absorbing_map"]
    places = [getattr(result, dimension) for dimension in dimensions]
    axes.contourf(
        *places, region.T, [0.5, 2], colors=_REGION["facecolor"], hatches=[_REGION["hatch"]]
    )
    axes.contour(*places, region.T, [0.5], colors=_REGION["edgecolor"], linewidths=1.5)
    return [Patch(**_REGION, label="absorbing")]  # type: ignore[arg-type]


def _draw_routes(result: Result, names: list[str], axes: Axes) -> list:
    """Through the means of each route's bins, if those are known along both axes."""
    known = list(getattr(result, "coordinate", ()))
    if "bin_route" not in result.variables or not set(names) <= set(known):
        return []
    order = np.argsort(-result.bin_weight)
    order, lines = order[result.bin_weight[order] > 0], []
    centres = result.bin_progress[:, [known.index(name) for name in names]]
    for number, (route, share) in enumerate(list(main_routes(result).items())[:_MOST_ROUTES]):
        path = centres[[order[0], *order[result.bin_route[order] == route]]]
        label = f"{shortened(route)}: {share['mean']:.0%}"
        lines += axes.plot(*path.T, ".-", color=f"C{2 * number + 1}", markersize=3, label=label)
    return lines
