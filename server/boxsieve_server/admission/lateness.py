"""How long a stream's frames waited to be read, which a busy event loop cannot see for itself."""

import math
import time

# Seconds a second: more than two machines' clocks drift apart.
_DRIFT = 0.001


class Lateness:
    """The sender's clock may start anywhere, so each frame's trip is compared with the quickest so far."""

    def __init__(self) -> None:
        self._quickest, self._last_arrival = math.inf, time.monotonic()

    def of_frame(self, sent_at: float) -> float:
        now = time.monotonic()
        self._quickest = min(now - sent_at, self._quickest + _DRIFT * (now - self._last_arrival))
        self._last_arrival = now
        return now - sent_at - self._quickest
