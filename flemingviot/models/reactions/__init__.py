"""Reaction networks: counts of species, which reactions change at rates that depend on them."""
