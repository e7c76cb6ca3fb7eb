"""The Gibbs law π of a reversible model with its killing ignored: `fv.gibbs`."""
