"""Committors and their uncertainty: the public call, its result and its figure."""
