"""A diffusion's answer as the limit of those of ever finer grids."""
