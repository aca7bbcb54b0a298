"""Reads constants, enums and structs from the native sources, so that both languages have one declaration."""

import ctypes
import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

_NATIVE = Path(__file__).parents[1] / "native"
_NUMBERS = {
    "int": ctypes.c_int32,
    "Flag": ctypes.c_int32,
    "u32": ctypes.c_uint32,
    "i64": ctypes.c_int64,
    "float": ctypes.c_float,
}


@cache
def _source(path: str) -> str:
    return re.sub("//.*", "", (_NATIVE / path).read_text("utf-8"))


@cache
def declared(path: str, name: str) -> Any:
    """An int, an `IntEnum` or a `ctypes.Structure`, whose members may have the types of job.h."""
    if constant := re.search(rf"constexpr .*\b{name} = (-?\w+)[,;]", _source(path)):
        return int(constant[1], 0)
    if enum := re.search(rf"enum class {name} : int {{(.*?)}}", _source(path), re.S):
        return IntEnum(name, re.findall(r"\w+", enum[1]), start=0)
    return type(name, (ctypes.Structure,), {"_fields_": list(_fields(path, name))})


def members(path: str, struct: str) -> Iterator[tuple[str, str, str]]:
    """Each one's type, name and any length. They must stand before the struct's functions."""
    [body] = re.findall(rf"struct {struct} {{(.*?)(?:__device__|}})", _source(path), re.S)
    for statement in body.split(";")[:-1]:
        kind, names = statement.strip().removeprefix("const ").split(maxsplit=1)
        yield from ((kind, *each) for each in re.findall(r"(\w+)(?:\[(\w+)\])?", names))


def _fields(path: str, struct: str) -> Iterator[tuple[str, Any]]:
    for kind, name, length in members(path, struct):
        c_type: Any = (
            ctypes.c_int64 if kind.endswith("*") else _NUMBERS.get(kind) or declared("common/job.h", kind)
        )
        if issubclass(c_type, IntEnum):
            c_type = ctypes.c_int32
        if length:
            c_type *= int(length) if length.isdecimal() else declared(path, length)
        yield name, c_type
