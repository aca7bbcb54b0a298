"""Class names, from the built-in COCO list or from a text, CSV, JSON or YAML file."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from boxsieve import InvalidInput
from boxsieve.engine import class_names
from boxsieve_client.cli.name_tables import read_table

_NUMBERED_LINE = re.compile(r'"?(\d{1,9})"?\s*([:,;\s])\s*(.+)')


def read_class_names(source: str) -> dict[int, str]:
    """Names by class number. `source` is "coco" (0 to 79), "coco91" (the data set's own ids) or a path."""
    if source in class_names.KNOWN_NAMES:
        return dict(class_names.as_mapping(class_names.KNOWN_NAMES[source]))
    path = Path(source)
    if not path.exists():
        raise InvalidInput(f"--names takes coco, coco91 or a file, and there is no file {source}")
    try:
        names = _parse(re.sub(r"\r+\n", "\n", path.read_bytes().decode("utf-8-sig")), path.suffix.lower())
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, csv.Error, yaml.YAMLError, RecursionError) as error:
        raise InvalidInput(f"cannot read class names from {path}: {' '.join(str(error).split())}") from None
    if not any(names.values()):
        raise InvalidInput(f"{path} holds no class names; write one on each line")
    return names


def _parse(text: str, suffix: str) -> dict[int, str]:
    if suffix == ".json":
        return _from_document(json.loads(text))
    body = "\n".join(line for line in map(str.strip, text.splitlines()) if not line.startswith("# ")).strip()
    if suffix in (".yaml", ".yml") or body[:1] + body[-1:] in ("[]", "{}"):  # or a printed list or dict
        return _from_document(yaml.load(text, yaml.BaseLoader))  # every value stays text, even "no"
    rows = [line for line in text.splitlines() if line and not line.startswith("# ")]
    if table := read_table(rows, is_csv_file=suffix in (".csv", ".tsv")):
        return table
    lines = body.splitlines()
    filled = [line for line in lines if line]
    if numbered := _from_numbered(filled):
        return numbered
    if all(line.endswith(",") for line in filled[:-1]):  # one list between commas, perhaps wrapped
        lines = next(csv.reader([" ".join(filled).removesuffix(",")], skipinitialspace=True))
    elif len(filled) > 2 and lines[::2] == filled:  # double spacing; any other blank line is a class
        lines = filled
    return dict(enumerate(map(_unquoted, lines)))


def _from_numbered(lines: Sequence[str]) -> dict[int, str]:
    """Empty unless every line, after a header if there is one, starts with its class."""
    matches = [match for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    if not matches:
        return {}
    numbers, (line, separator, name) = [int(match[1]) for match in matches], matches[0].group(0, 2, 3)
    # "30 km/h" is a name, so a number before a mere space is a class only in a list that starts at 0.
    is_class = separator != " " or numbers[0] == 0
    has_header = is_class and line != lines[0] and separator in lines[0]
    if len(matches) + has_header != len(lines):
        return {}
    if separator.isspace() and numbers == list(range(1, len(numbers) + 1)):
        raise ValueError(f"{line!r} could be class 0 or 1; number the lines as '1: {name}'")
    return {int(match[1]): _unquoted(match[3]) for match in matches} if is_class else {}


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
