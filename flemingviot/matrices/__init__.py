"""Killed chains whose states can be listed: reading them, and solving them exactly."""
