"""Models whose states need not be listed: what they share, and a folder for each kind."""
