"""Named models: a head and default options, from the `[models.NAME]` tables of the TOML file."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from boxsieve import Head, InvalidInput, Options, checks
from boxsieve.head import LAYOUTS
from boxsieve_protos.options import LIMITS
from boxsieve_server.errors import UnknownModel

_UNLIMITED = "unlimited"  # TOML has no None.


@dataclass(frozen=True)
class Model:
    head: Head
    options: Options


def find_model(models: Mapping[str, Model], name: str) -> Model:
    if name not in models:
        known = f"its models are {', '.join(models)}" if models else "it has none; name them in --config"
        raise UnknownModel(f"the server has no model {reprlib.repr(name)}; {known}")
    return models[name]


def parse_models(tables: Any) -> dict[str, Model]:
    """Raises `InvalidInput`, naming the key at fault."""
    if not isinstance(tables, dict):
        raise checks.refuse("models", "a table per model, written [models.NAME]", tables)
    return {name: _parse_model(f"models.{name}", table) for name, table in tables.items()}


def _parse_model(key: str, table: Any) -> Model:
    _check_table(key, table, Model)
    if "head" not in table:
        raise InvalidInput(f'{key}.head is missing; add one, such as head = {{ layout = "yolov8" }}')
    return Model(
        _parse_head(f"{key}.head", table["head"]),
        _parse_options(f"{key}.options", table.get("options", {})),
    )


def _parse_head(key: str, value: Any) -> Head:
    table = {"layout": value} if isinstance(value, str) else value
    _check_table(key, table, Head)
    if "layout" not in table:
        raise InvalidInput(f"{key}.layout is missing; it is one of {', '.join(LAYOUTS)}")
    try:
        return Head(**table)
    except InvalidInput as error:
        raise InvalidInput(f"{key}: {error}") from None


def _parse_options(key: str, table: Any) -> Options:
    _check_table(key, table, Options)
    limits = {name: _parse_limit(f"{key}.{name}", table[name]) for name in LIMITS if name in table}
    try:
        return Options(**table | limits)
    except InvalidInput as error:
        raise InvalidInput(f"{key}: {error}") from None


def _parse_limit(key: str, value: Any) -> int | None:
    if value == _UNLIMITED:
        return None
    return checks.integer(key, value, cure=f'write "{_UNLIMITED}" for no limit')


def _check_table(key: str, table: Any, kind: type[Head | Options | Model]) -> None:
    valid = [field.name for field in fields(kind)]
    if not isinstance(table, dict):
        raise checks.refuse(key, f"a table with keys from {', '.join(valid)}", table)
    for name in table:
        checks.choice(f"a key of {key}", name, valid)
