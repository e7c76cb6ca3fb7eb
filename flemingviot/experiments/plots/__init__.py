"""The figure of each experiment, in the module of the same name."""
