"""Readers of matrices, trajectories and sets of states, as people save and type them."""
