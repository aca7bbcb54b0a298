"""Which thread computes an admitted request, and when."""
