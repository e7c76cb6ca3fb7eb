"""A described model's site: on a list of states if one will do, as that is far quicker."""

from dataclasses import replace

import numpy as np

from cluster.errors import InputError
from flemingviot.equilibrium.listed import listed_site
from flemingviot.equilibrium.terrain import Site
from flemingviot.matrices.reversibility import log_stationary_law
from flemingviot.models import listing
from flemingviot.models.description import Model
from flemingviot.models.measures import histogram_cells
from flemingviot.models.space import Listing, Space
from flemingviot.quasistationary.problem import Given, Problem
from mcmc.tempering.graph import Graph, passes

# In kT: above the lowest state, no draw gets so far; and above the highest pass, nothing matters.
_UNSEEN, _MARGIN = 20.0, 40.0
# In more dimensions, a list does not reach far.
_WIDEST_TRUNCATED = 3


def _truncated(space: Space, stream: np.random.Generator) -> Listing | None:
    """The low ground of a large neighbourhood, if that holds every start and rises all round."""
    starts = np.concatenate([space.starts(32, replica, stream) for replica in range(4)])
    if space.width > _WIDEST_TRUNCATED or space.energies(starts[:1]) is not None:
        return None
    rows = listing.spread(space, starts[:1], np.ones(1, bool), space.most_cheap_states)
    if not all((rows == start).all(axis=1).any() for start in np.unique(starts, axis=0)):
        return None
    try:
        part = listing.patch(space, rows)
        graph = Graph.of(part.rates, log_stationary_law(listing.listed(space, part).chain))
    except InputError:  # The fault may lie where no walker would go. The survey will tell.
        return None
    highest = passes(graph)
    level = highest[graph.energies < _MARGIN].max() + _MARGIN
    if graph.energies[part.cut > 0].min(initial=np.inf) <= level:
        return None
    chain, rows = listing.listed(space, listing.patch(space, part.rows[highest <= level]))
    note = (
        f"The states were truncated to {chain.size:,}, out of the {len(part.rows):,} nearest to "
        f"the initial one. Each of the others has under {np.exp(-_MARGIN):.0e} of the weight."
    )
    return Listing(replace(chain, notes=(note,)), rows)


def model_site(model: Model, stream: np.random.Generator) -> tuple[Site, Problem]:
    space = model.space()
    found = space.listing(space.most_cheap_states) or _truncated(space, stream)
    if found is None:
        from flemingviot.equilibrium.survey import unlisted_site

        site = unlisted_site(space, model.histograms, stream)
    else:
        site = listed_site(Given(*found, space.description), space.energies(found.rows))
        assert site.log_law is not None
        # Far tails would stretch the histograms.
        likely = found.rows[site.log_law > site.log_law.max() - _UNSEEN]
        cells = histogram_cells(space, model.histograms, likely, 0.0)
        site = site._replace(given=site.given._replace(histograms=cells))
    return site, Problem.of(site.given, space)
