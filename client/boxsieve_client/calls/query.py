"""`Query`: the part of a request that stays the same from frame to frame."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import as_options, checks
from boxsieve_protos.heads import encode_head
from boxsieve_protos.options import encode_options
from boxsieve_protos.v1 import postprocess_pb2 as pb

_default_head = lru_cache(Head)


@dataclass(frozen=True, eq=False)
class Query:
    """A head or model, with options.

    Attributes:
        source: A head, or the name of a model.
        options: For a model, only the fields in `chosen` count.
        chosen: The options that the caller gave, or None for all.
        serialized: All that, as a PostprocessRequest.
    """

    source: Head | str
    options: Options
    chosen: tuple[str, ...] | None
    serialized: bytes

    def options_over(self, models: Options) -> Options:
        """The options that a server would apply, if these are its model's."""
        if self.chosen is None:
            return self.options
        return as_options(models, {name: getattr(self.options, name) for name in self.chosen})


def make_query(
    head: Head | str | None, model: str | None, options: Options | None, fields: Mapping[str, Any]
) -> Query:
    if model is None:
        if not isinstance(head, (Head, str)):
            raise InvalidInput(
                "pass a head (a boxsieve.Head, or a layout's name such as yolov8) or model=NAME"
            )
        return _query(
            _default_head(head) if isinstance(head, str) else head, as_options(options, fields), None
        )
    if head is not None:
        raise InvalidInput("pass a head or model=NAME, not both: a named model has its own head")
    if not isinstance(model, str) or not model.isprintable():
        raise checks.refuse("model", "the name of one of the server's models", model)
    return _query(model, as_options(options, fields), tuple(fields) if options is None else None)


@lru_cache(maxsize=256)
def _query(source: Head | str, options: Options, chosen: tuple[str, ...] | None) -> Query:
    request = pb.PostprocessRequest(options=encode_options(options, chosen))
    if isinstance(source, str):
        request.model = source
    else:
        request.head.CopyFrom(encode_head(source))
    return Query(source, options, chosen, request.SerializeToString())
