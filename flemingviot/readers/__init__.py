"""Readers of matrices, graphs, trajectories and states, as people save and publish them."""
