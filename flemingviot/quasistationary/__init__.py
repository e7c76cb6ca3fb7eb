"""The `qsd` run: choosing a method, tuning it, judging it and presenting it."""
