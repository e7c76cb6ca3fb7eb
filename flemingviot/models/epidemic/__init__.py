"""Susceptible–infected–susceptible epidemics on a weighted graph, killed at extinction."""
