"""Class names from a text, CSV, JSON or YAML file."""

import csv
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from boxsieve import InvalidInput
from boxsieve_client.cli.name_tables import read_table

_IGNORED_LINE = re.compile(r'\s*# |"?sep=.|```')
_NUMBERED_LINE = re.compile(r'"?(\d{1,9})"?\s*([:,;\s])\s*(.+)')


def read_class_names(source: str) -> str | list[str] | dict[int, str]:
    """`Head.class_names`, from "coco", "coco91", names between commas or a path."""
    if source in ("coco", "coco91"):
        return source
    if not os.path.exists(source):
        if "," not in source and re.search("[./]", source):
            raise InvalidInput(
                f"--names takes coco, coco91, cat,dog or a file, and there is no file {source}"
            )
        return [name.strip() for name in source.split(",")]
    path = Path(source)
    try:
        names = _parse(re.sub(r"\r+\n", "\n", path.read_bytes().decode("utf-8-sig")), path.suffix.lower())
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, csv.Error, yaml.YAMLError, RecursionError) as error:
        raise InvalidInput(f"cannot read class names from {path}: {' '.join(str(error).split())}") from None
    if not any(names.values()):
        raise InvalidInput(f"{path} holds no class names; write one on each line")
    in_order = dict(sorted(names.items()))
    return list(in_order.values()) if list(in_order) == list(range(len(names))) else in_order


def _parse(text: str, suffix: str) -> dict[int, str]:
    if suffix == ".json":
        return _from_document(json.loads(text))
    # What is ignored becomes blank, so that an error can count lines. Excel's first line may be "sep=;".
    raw_lines = ["" if _IGNORED_LINE.match(line) else line for line in text.splitlines()]
    body = "\n".join(line.strip() for line in text.splitlines() if not _IGNORED_LINE.match(line)).strip()
    if suffix in (".yaml", ".yml") or body[:1] + body[-1:] in ("[]", "{}"):  # or a printed list or dict
        return _from_document(yaml.load(text, yaml.BaseLoader))  # every value stays text, even "no"
    if numbered := read_table(raw_lines, is_csv_file=suffix in (".csv", ".tsv")) or _from_numbered(raw_lines):
        return numbered
    lines = body.splitlines()
    filled = [line for line in lines if line]
    if all(line.endswith(",") for line in filled[:-1]):  # one list between commas, perhaps wrapped
        lines = next(csv.reader([" ".join(filled).removesuffix(",")], skipinitialspace=True))
    elif len(filled) > 2 and lines[::2] == filled:  # double spacing; any other blank line is a class
        lines = filled
    return dict(enumerate(map(_unquoted, lines)))


def _from_numbered(lines: Sequence[str]) -> dict[int, str]:
    """Empty unless the lines start with their classes. What stands above the first is a heading."""
    matches = {at: _NUMBERED_LINE.fullmatch(line.strip()) for at, line in enumerate(lines, 1) if line.strip()}
    numbered = {at: match for at, match in matches.items() if match}
    if not numbered:
        return {}
    numbers, first = [int(match[1]) for match in numbered.values()], numbered[min(numbered)]
    if first[2].isspace() and numbers == list(range(1, len(matches) + 1)):
        raise ValueError(f"{first[0]!r} could be class 0 or 1; number the lines as '1: {first[3]}'")
    # "30 km/h" is a name, so a number before a mere space is a class only in a list that starts 0, 1.
    if first[2] == " " and numbers[:2] != [0, 1][: len(matches)]:
        return {}
    names: dict[int, str] = {}
    for at, match in matches.items():
        if match and int(match[1]) not in names:
            names[int(match[1])] = _unquoted(match[3])
        elif names:
            raise ValueError(
                f"line {at} needs a class's number that no other line has, got {lines[at - 1]!r}"
            )
    return names


def _unquoted(text: str) -> str:
    name = text.strip()
    quoted = re.fullmatch(r"""(["'])(.*)\1,?""", name)
    return quoted[2] if quoted else name


def _from_document(document: Any) -> dict[int, str]:
    if isinstance(document, Mapping):
        document = document.get("names", document.get("id2label", document))
    if isinstance(document, list):
        document = dict(enumerate(document))
    if not isinstance(document, Mapping) or not all(
        str(number).isdecimal() and isinstance(name, str | int) for number, name in document.items()
    ):
        raise ValueError("expected a list of names or a map from number to name, alone or under names")
    return {int(number): str(name) for number, name in document.items()}
