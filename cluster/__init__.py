"""Running and keeping computations: rounds, threads, random streams, moments and the store."""
