"""What suppression hands to gather."""

from collections.abc import Callable
from typing import NamedTuple

from boxsieve.basics.arrays import Array


class Survivors(NamedTuple):
    """Addresses of each image's kept keys: keys[i], or keys[picks[i]] unless `picks` is 0."""

    span: int
    keys: int
    picks: int
    counts: int
    host_counts: Array | None = None  # The same, if a wait has already brought them.
    after_gather: Callable[[], None] | None = None  # Launches what rewrites the results.
