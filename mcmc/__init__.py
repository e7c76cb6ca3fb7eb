"""Chains that nothing kills: reading, counting, posterior samplers and elimination."""
