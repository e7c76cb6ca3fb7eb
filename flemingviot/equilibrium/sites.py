"""A described model's site: on a list of states if one will do, as that is far quicker."""

from dataclasses import replace

import numpy as np

from cluster.errors import InputError
from flemingviot.equilibrium.ground import Site
from flemingviot.equilibrium.listed import listed_site
from flemingviot.equilibrium.probes import MARGIN, Probed, probe
from flemingviot.matrices.reversibility import log_stationary_law
from flemingviot.models import listing
from flemingviot.models.description import Model
from flemingviot.models.measures import histogram_cells
from flemingviot.models.scouting import FARTHEST
from flemingviot.models.space import Listing, Space
from flemingviot.models.wells import Well
from flemingviot.quasistationary.problem import Given, Problem
from mcmc.tempering.graph import Graph, passes

# In kT above the lowest state. No draw gets so far.
_UNSEEN = 20.0
# In more dimensions, a list does not reach far.
_WIDEST_TRUNCATED = 3


def _truncated(space: Space, probed: Probed) -> Listing | None:
    """The low ground of a large neighbourhood, if it rises all round and no probe lies as low."""
    home, settled = probed.starts.rows[:1], probed.settled
    if space.width > _WIDEST_TRUNCATED or space.energies(home) is not None:
        return None
    rows = listing.spread(space, home, np.ones(1, bool), space.most_cheap_states)
    if not all((rows == end).all(axis=1).any() for end in np.unique(settled.rows, axis=0)):
        return None
    try:
        part = listing.patch(space, rows)
        graph = Graph.of(part.rates, log_stationary_law(listing.listed(space, part).chain))
    except InputError:  # The fault may lie where no walker would go. The survey will tell.
        return None
    highest = passes(graph)
    level = highest[graph.energies < MARGIN].max() + MARGIN
    if graph.energies[part.cut > 0].min(initial=np.inf) <= level:
        return None
    chain, rows = listing.listed(space, listing.patch(space, part.rows[highest <= level]))
    note = (
        f"The states were truncated to {chain.size:,}, out of the {len(part.rows):,} nearest to "
        f"{space.state_name(home[0])}. Each of the rest of those has under {np.exp(-MARGIN):.0e} "
        "of the weight. Further out there were only probes."
    )
    return Listing(replace(chain, notes=(note,)), rows)


def _beyond_probes(space: Space, probed: Probed) -> tuple[Well, ...]:
    """Wells too far off for any probe or walker, and so for the run to weigh."""
    near = np.concatenate([probed.starts.rows, probed.settled.rows])

    def is_far(row: np.ndarray) -> bool:
        return np.abs(near - row.astype(float)).sum(axis=1).min() > FARTHEST

    if not any(map(is_far, space.far_starts(near))):
        return ()
    return tuple(well for well in space.find_wells() if is_far(well.row))


def model_site(model: Model, stream: np.random.Generator) -> tuple[Site, Problem]:
    space = model.space()
    found, probed = space.listing(space.most_cheap_states), None
    if found is None:
        found = _truncated(space, probed := probe(space, stream))
    if found is None:
        from flemingviot.equilibrium.survey import unlisted_site

        assert probed is not None
        site = unlisted_site(space, probed, model.histograms, stream)
    else:
        site = listed_site(Given(*found, space.description), space.energies(found.rows))
        assert site.log_law is not None
        # Far tails would stretch the histograms.
        likely = found.rows[site.log_law > site.log_law.max() - _UNSEEN]
        cells = histogram_cells(space, model.histograms, likely, 0.0)
        site = site._replace(given=site.given._replace(histograms=cells))
    if probed is not None and (wells := _beyond_probes(space, probed)):
        site = site._replace(given=site.given._replace(wells=wells))
    return site, Problem.of(site.given, space)
