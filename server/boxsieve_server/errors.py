"""Why the server refuses a request, beyond the library's `InvalidInput`. `status` gives each a code."""


class UnknownModel(Exception):
    """The configuration file has no model of that name."""


class UnknownService(Exception):
    """A health check named a service that the server does not have."""


class NeedsMemory(Exception):
    """A job can run only once `size` bytes are reserved for it. Its caller never sees this."""

    def __init__(self, size: int) -> None:
        self.size = size


class OverLimit(Exception):
    """The server holds as much of something as it may, for now. The message names the limit and its flag."""


class TooLarge(Exception):
    """A message is above a limit, so sending it again cannot help."""


class ReplyTooLarge(Exception):
    """A result or its reply would be above the server's limit."""


class NotServing(Exception):
    """The server is warming up, is shutting down, or has lost its GPU."""


class Expired(Exception):
    """The request ran out of time before its work began, or its client stalled."""


class Dropped(Exception):
    """The request waited longer than its sender allowed."""


class ModelChanged(Exception):
    """The request was prefiltered for another revision of its model."""


class RegionUnavailable(Exception):
    """Shared memory is off, or the region is missing or no longer whole."""


class Unauthenticated(Exception):
    """The call lacks the server's token."""


class CannotStart(Exception):
    """The server's settings are wrong. The message names the key."""
