"""Posterior samplers of transition matrices. Each follows `protocol.Sampler`."""
