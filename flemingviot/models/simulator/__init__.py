"""The user's own stepper, in any Python."""
