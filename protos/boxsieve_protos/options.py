"""Some or all fields of `Options` as a message, and back."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from boxsieve import InvalidInput, Options
from boxsieve.engine import checks
from boxsieve_protos.enums import enum_name, set_enum
from boxsieve_protos.v1 import postprocess_pb2 as pb

LIMITS = ("max_detections", "max_per_class", "max_candidates")

_DEFAULTS = Options()
_NO_LIMIT = -1
_PER_CLASS, _BY_CLASS = "_per_class", "_by_class"
_LAYOUTS_METHOD = "of_layout"


def encode_options(options: Options, names: Iterable[str] | None = None) -> pb.Options:
    """A message that sets the named fields, or all of them."""
    message = pb.Options()
    for name in vars(_DEFAULTS) if names is None else names:
        value = getattr(options, name)
        if name == "classes":
            ids, texts = _ids_and_names(value or ())
            message.classes.CopyFrom(pb.Options.Classes(ids=ids, names=texts, all=value is None))
        elif name in ("method", "overlap"):
            set_enum(message, name, value or _LAYOUTS_METHOD)
        elif name == "multi_label" and value is None:
            message.multi_label_of_layout = True
        elif isinstance(value, Mapping):
            by_id, by_name = ({key: value[key] for key in keys} for keys in _ids_and_names(value))
            getattr(message, name + _BY_CLASS).CopyFrom(pb.Options.Thresholds(by_id=by_id, by_name=by_name))
        elif isinstance(value, tuple):
            getattr(message, name + _PER_CLASS).extend(value)
        else:
            setattr(message, name, _NO_LIMIT if value is None else value)
    return message


def _ids_and_names(classes: Collection[Any]) -> tuple[list[Any], list[Any]]:
    names = [each for each in classes if isinstance(each, str)]
    return [each for each in classes if not isinstance(each, str)], names


def decode_options(message: pb.Options, base: Options) -> Options:
    """`base`, with the fields that the message sets."""
    fields: dict[str, Any] = {}
    for field, value in message.ListFields():
        name = field.name
        if name in LIMITS:
            limit = checks.integer(name, value, _NO_LIMIT, cure=f"{_NO_LIMIT} means no limit")
            fields[name] = None if limit == _NO_LIMIT else limit
        elif name == "classes":
            if value.all and (value.ids or value.names):
                raise InvalidInput("classes must have ids or all, got both")
            fields[name] = None if value.all else [*value.ids, *value.names]
        elif name == "multi_label_of_layout":
            fields.setdefault("multi_label", None)
        elif field.enum_type:
            choice = enum_name(message, name)
            fields[name] = None if choice == _LAYOUTS_METHOD else choice
        elif (name := name.removesuffix(_PER_CLASS).removesuffix(_BY_CLASS)) in fields:
            raise InvalidInput(f"options must have {name} or {field.name}, got both")
        elif field.name.endswith(_BY_CLASS):
            fields[name] = {**value.by_id, **value.by_name}
        else:
            fields[name] = value
    return replace(base, **fields)
