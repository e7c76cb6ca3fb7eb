"""Metropolis–Hastings on a ladder of temperatures, with swaps or with their infinite limit."""
