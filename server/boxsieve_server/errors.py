"""Why the server refuses a request, beyond the library's `InvalidInput`. `status` gives each a code."""


class UnknownModel(Exception):
    """The configuration file has no model of that name."""


class OverLimit(Exception):
    """A configured limit was reached. The message names it and its flag."""


class NotServing(Exception):
    """The server is warming up or shutting down."""


class Expired(Exception):
    """The request ran out of time before its work began."""


class RegionUnavailable(Exception):
    """Shared memory is off, or the region is missing or no longer whole."""


class Unauthenticated(Exception):
    """The call lacks the server's token."""


class CannotStart(Exception):
    """The server's settings are wrong. The message names the key."""
