"""The particle kernels. Models, methods and schedulers combine freely."""
