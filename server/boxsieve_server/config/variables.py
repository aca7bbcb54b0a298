"""The settings that the environment gives. A misspelt one is refused, since it could leave a server open."""

import os
import re
from collections.abc import Collection
from difflib import get_close_matches

from boxsieve_server.errors import CannotStart

PREFIX = "BOXSIEVE_"
TOKEN_VARIABLE = "BOXSIEVE_TOKEN"
DEFAULT_HOST_VARIABLE = "BOXSIEVE_DEFAULT_HOST"

_OTHER_VARIABLES = (TOKEN_VARIABLE, DEFAULT_HOST_VARIABLE, "BOXSIEVE_THREADS")
# Kubernetes sets these in every pod, for each Service whose name starts with boxsieve.
_SERVICE_LINK = re.compile(r"\w+_PORT=(tcp|udp|sctp)://|\w+_SERVICE_(HOST|PORT\w*)=|\w+_PORT_\d+_")
_ABOUT_SECURITY = re.compile("TOKEN|TLS|SSL|CERT")
_LEAST_LIKENESS = 0.75


def read_variables(keys: Collection[str]) -> dict[str, str]:
    """By the settings' keys."""
    known = {PREFIX + key.upper(): key for key in keys}
    values = {}
    for name, value in os.environ.items():
        if name in _OTHER_VARIABLES or _SERVICE_LINK.match(f"{name}={value}"):
            continue
        if name.upper() in known:
            values[known[name.upper()]] = value
        elif meant := _probably_meant(name, [*known, *_OTHER_VARIABLES]):
            raise CannotStart(
                f"{name} is not a setting; did you mean {' or '.join(meant)}? Rename it, or unset it"
            )
    return values


def _probably_meant(name: str, known: list[str]) -> list[str]:
    letters, length = re.sub("[^A-Z]", "", name.upper()), len(PREFIX) - 1
    start, rest = letters[:length], letters[length:]
    if not get_close_matches(start, [PREFIX[:length]], cutoff=_LEAST_LIKENESS):
        return []
    names = {each[length:].replace("_", ""): each for each in known}
    nearest = get_close_matches(rest, names, 2, 0 if _ABOUT_SECURITY.search(rest) else _LEAST_LIKENESS)
    return [names[each] for each in nearest]
