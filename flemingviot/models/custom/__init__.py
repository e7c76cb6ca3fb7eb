"""The user's own model, as a few functions that Numba compiles."""
