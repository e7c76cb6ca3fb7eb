"""Kernels that advance several particles with each instruction."""
