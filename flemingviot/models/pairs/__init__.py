"""`swap` and `ins` on a reversible model whose states are not listed."""
