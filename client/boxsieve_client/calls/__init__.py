"""From a caller's arguments to an answer: all that `Client` and `AsyncClient` have in common."""
