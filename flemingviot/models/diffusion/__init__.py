"""Diffusions dX = b dt + √a dW, as chains on a grid that need not fit in memory."""
