"""Linear algebra on chains, without subtraction."""
