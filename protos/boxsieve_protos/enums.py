"""The library's names, such as "yolov8", as enum values, such as LAYOUT_YOLOV8."""

from typing import Any

from boxsieve.engine import checks


def _values(message: Any, field: str) -> dict[str, int]:
    prefix = f"{field.upper()}_"
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values
    return {value.name.removeprefix(prefix).lower(): value.number for value in values if value.number}


def set_enum(message: Any, field: str, name: str) -> None:
    setattr(message, field, _values(message, field)[name])


def enum_name(message: Any, field: str) -> str:
    """Refuses a value that is unset, or that only a newer schema knows."""
    values, given = _values(message, field), getattr(message, field)
    for name, number in values.items():
        if number == given:
            return name
    raise checks.refuse(field, f"one of {', '.join(f'{name} ({n})' for name, n in values.items())}", given)
