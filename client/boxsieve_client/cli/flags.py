"""Groups of flags that several commands share, and the parsers of their values."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from boxsieve import InvalidInput

T = TypeVar("T")

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
FontFlag = Annotated[Path | None, typer.Option(metavar="FILE", help="For drawing names outside ASCII.")]


def option(metavar: str, meaning: str, default: str | bool = True, panel: str | None = None) -> Any:
    """`default` is what the help shows, for a flag whose own default is None so that its use can be seen."""
    return typer.Option(metavar=metavar, help=meaning, show_default=default, rich_help_panel=panel)


def _flags_of(target: Any) -> Iterator[inspect.Parameter]:
    for each in inspect.signature(target).parameters.values():
        yield from _flags_of(each.annotation) if is_dataclass(each.annotation) else [each]


def _call(target: Any, flags: Mapping[str, Any]) -> Any:
    kinds = {name: each.annotation for name, each in inspect.signature(target).parameters.items()}
    return target(
        **{name: _call(kind, flags) if is_dataclass(kind) else flags[name] for name, kind in kinds.items()}
    )


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter as flags, and pass the command the dataclass."""
    gathering = functools.wraps(command)(lambda **flags: _call(command, flags))
    spread = [each.replace(kind=each.KEYWORD_ONLY) for each in _flags_of(command)]
    gathering.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    gathering.__annotations__ = {member.name: member.annotation for member in spread}
    return gathering


def flag_name(field: str) -> str:
    return "--" + field.replace("_", "-")


def parse_list(flag: str, text: str, kind: Callable[[str], T]) -> list[T]:
    """The numbers of `1,2,3`, with or without spaces and brackets."""
    try:
        if values := [kind(item) for item in text.strip(" []()").replace(",", " ").split()]:
            return values
    except ValueError:
        pass
    what = "whole numbers" if kind is int else "numbers"
    raise InvalidInput(f"{flag} takes {what} separated by commas, got {text!r}")


def parse_size(flag: str, text: str) -> tuple[int, int]:
    """A height and a width. `640x480` is refused, since people write it both ways round."""
    crossed = "x" in text.lower()
    sides = parse_list(flag, text.lower().replace("x", ","), int)
    if len(sides) > 2 or (crossed and sides[0] != sides[-1]):
        raise InvalidInput(f"{flag} takes HEIGHT,WIDTH in that order, or one side of a square, got {text!r}")
    return sides[0], sides[-1]


def check_extra(user: str, package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise InvalidInput(f"{user} needs {package}; install it with pip install 'boxsieve[{extra}]'")


def check_output_path(flag: str, path: Path, keep: Iterable[Path] = ()) -> None:
    """Refuse, before the work is done, a file that cannot be written or that is one of `keep`."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InvalidInput(f"{flag} needs a file in a folder that exists and can be written, got {path}")
    for other in keep:
        if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
            raise InvalidInput(f"{flag} {path} would overwrite {other}; choose another name")
