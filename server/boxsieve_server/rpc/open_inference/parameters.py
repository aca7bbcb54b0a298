"""A request's parameters as `Options`."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

from boxsieve import InvalidInput, Options
from boxsieve.engine import as_options, checks
from boxsieve_protos.inference import messages_pb2 as pb
from boxsieve_protos.options import LIMITS
from boxsieve_server.config.models import UNLIMITED

Parameters = Mapping[str, pb.InferParameter]

_OPTIONS = tuple(field.name for field in fields(Options))
_WORDS = ("method", "overlap")
# Clients add these by themselves, to steer HTTP bodies, codecs and schedulers that boxsieve does not have.
ENCODING_HINTS = frozenset({"binary_data", "binary_data_size", "binary_data_output", "content_type"})
_IGNORED = ENCODING_HINTS.union(
    [
        "priority",
        "timeout",
        "triton_enable_empty_final_response",
        "sequence_id",
        "sequence_start",
        "sequence_end",
    ]
)
_NO_LIMIT = -1
_EVERY_CLASS = "all"
# A list is checked item by item on the event loop.
_MAX_TEXT_LENGTH = 64 * 2**10


def value_of(name: str, parameter: pb.InferParameter) -> Any:
    kind = parameter.WhichOneof("parameter_choice")
    if kind is None:
        raise InvalidInput(f"the parameter {name} has no value")
    return getattr(parameter, kind)


def read_options(parameters: Parameters, base: Options) -> Options:
    overrides = {}
    for name in parameters:
        if name not in _IGNORED:
            checks.choice("a parameter's name", name, _OPTIONS)
            overrides[name] = _option(name, value_of(name, parameters[name]))
    return as_options(base, overrides)


def _option(name: str, value: Any) -> Any:
    if name in _WORDS:
        return value
    if (name in LIMITS and value == UNLIMITED) or (name == "classes" and value == _EVERY_CLASS):
        return None
    if isinstance(value, str):
        value = _parse(name, value)
    if name in LIMITS:
        limit = checks.integer(name, value, _NO_LIMIT, cure=f'{_NO_LIMIT} or "{UNLIMITED}" means no limit')
        return None if limit == _NO_LIMIT else limit
    return [value] if name == "classes" and not isinstance(value, list) else value


def _parse(name: str, text: str) -> Any:
    """The protocol has no lists, and some clients no floats, so those can come as text."""
    if len(text) > _MAX_TEXT_LENGTH:
        raise InvalidInput(f"{name} must have at most {_MAX_TEXT_LENGTH} characters, got {len(text)}")
    for written in (text, text.lower()):
        with suppress(ValueError, RecursionError):
            if items := json.loads(f"[{written}]"):
                return items[0] if len(items) == 1 else items
    if name == "classes" and re.match(r"\s*\w", text):  # Names need no quotes.
        return [
            int(each) if re.fullmatch("[0-9]{1,9}", each) else each
            for each in map(str.strip, text.split(","))
        ]
    raise checks.refuse(name, 'a value or a list, such as "0.5", "true" or "0, 2, 5"', text)
