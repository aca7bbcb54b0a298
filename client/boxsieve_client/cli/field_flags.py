"""A flag for each field of `Head` and `Options`, made from its type and its line in the docstring."""

import inspect
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import Field, fields, make_dataclass
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import typer
from rich.markup import escape

from boxsieve import Head, Options
from boxsieve_client.cli.class_names import read_class_names
from boxsieve_client.cli.flags import flag_name, parse_list, parse_size

_TYPES = get_type_hints(Head) | get_type_hints(Options)
FIELD_NAMES = frozenset(_TYPES)


def _allows(name: str, kind: type) -> bool:
    """Whether a field's type, or one in its union, is `kind`."""
    return any(
        isinstance(each := get_origin(part) or part, type) and each is not str and issubclass(each, kind)
        for part in (_TYPES[name], *get_args(_TYPES[name]))
    )


def _meaning(owner: type, name: str) -> str:
    entry = re.search(rf"^ +(\w+, )*{name}(, \w+)*: (.+(\n {{8}}.+)*)", inspect.getdoc(owner) or "", re.M)
    return escape(" ".join(entry[3].split())) if entry else ""


def _flag(owner: type, field: Field[Any], panel: str) -> tuple[str, Any, None]:
    name, is_switch = field.name, _allows(field.name, bool)
    option = typer.Option(
        *["--names", "--class-names"] * (name == "class_names"),
        metavar=None if is_switch else "VALUE",
        help=_meaning(owner, name) + " Or a text, CSV, JSON or YAML file." * (name == "class_names"),
        show_default=isinstance(field.default, int | float | str) and not is_switch and str(field.default),
        rich_help_panel=panel,
    )
    return name, Annotated[(bool if is_switch else str) | None, option], None


def _flag_group(owner: type, panel: str) -> Any:
    return make_dataclass(f"{owner.__name__}Flags", [_flag(owner, field, panel) for field in fields(owner)])


HeadFlags: Any = _flag_group(Head, "Head: what is true of the model")
OptionFlags: Any = _flag_group(Options, "Options: how to filter and suppress")


def given_fields(flags: Any) -> dict[str, Any]:
    """The values of the flags that were given. The library checks them."""
    return {
        name: _parse(name, value) if isinstance(value, str) else value
        for name, value in vars(flags).items()
        if value is not None
    }


def _parse(name: str, text: str) -> Any:
    if name == "input_size":
        return parse_size(flag_name(name), text)
    if name == "anchor_sizes":
        return [parse_list(flag_name(name), part, float) for part in re.split(r"[/;]|\]\s*,\s*\[", text)]
    if name == "class_names":
        return read_class_names(text)
    if "=" in text and _allows(name, Mapping):
        pairs = (item.rpartition("=") for item in text.split(","))
        return {key.strip(): _scalar(value) for key, _, value in pairs}
    if _allows(name, Collection):
        # Spaces part numbers, but a name may hold one.
        values = [_scalar(item) for item in re.split(r",|(?<=\d) +(?=[\d.])", text.strip(" []()"))]
        return values[0] if len(values) == 1 and (_allows(name, int) or _allows(name, float)) else values
    return None if _allows(name, int) and text.lower() == "none" else _scalar(text)


def _scalar(text: str) -> int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text.strip()
