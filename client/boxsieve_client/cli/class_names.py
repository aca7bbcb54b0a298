"""Class names, from the built-in COCO list or from a text, CSV, JSON or YAML file."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from boxsieve import InvalidInput

_COCO = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack,
umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove,
skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple,
sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed,
dining table, toilet, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink,
refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush"""
_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}

_TABLE_SUFFIXES = (".csv", ".tsv")
_WHOLE_NUMBER = re.compile(r"[0-9]{1,9}(\.0)?")
_NAME_TITLES = (
    "name",
    "names",
    "classname",
    "categoryname",
    "displayname",
    "labelname",
    "label",
    "class",
    "category",
)
_ID_TITLES = ("classid", "categoryid", "labelid", "id", "classindex", "index", "class", "label")
_NUMBERED_LINE = re.compile(r'"?(\d{1,9})"?\s*([:,;\s])\s*(.+)')


def read_class_names(source: str) -> dict[int, str]:
    """Names by class number. `source` is "coco" (0 to 79), "coco91" (the data set's own ids) or a path."""
    if source in ("coco", "coco91"):
        ids = range(80) if source == "coco" else sorted(set(range(1, 91)) - _UNUSED_COCO_IDS)
        return dict(zip(ids, (name.strip() for name in _COCO.split(",")), strict=True))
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
    if table := _from_table([line for line in text.splitlines() if line and line[:2] != "# "], suffix):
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


def _from_table(lines: Sequence[str], suffix: str) -> dict[int, str]:
    """Empty unless the lines are a table that a list of names, numbered or not, could not be."""
    delimiter = max(",;\t", key=lines[0].count) if lines else ","
    rows = [
        [cell.strip() for cell in row]
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    ]
    rows = [row for row in rows if any(row)]
    if len(rows) < 2 or (len(rows[0]) < 2 and suffix not in _TABLE_SUFFIXES):
        return {}
    header = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in rows[0]]
    has_header = not rows[0][0] or not any(map(_WHOLE_NUMBER.fullmatch, rows[0]))
    body = rows[has_header:]
    columns = [[row[place] if place < len(row) else "" for row in body] for place in range(len(header))]
    numbers = [place for place, cells in enumerate(columns) if all(map(_WHOLE_NUMBER.fullmatch, cells))]
    words = [place for place, cells in enumerate(columns) if place not in numbers and any(cells)]
    name_column = _titled(header, words, _NAME_TITLES)
    if name_column is None and (not numbers or not words or suffix not in _TABLE_SUFFIXES):
        return {}
    if name_column is None and len(words) > 1:
        raise ValueError("several columns could hold the names; add a header that calls one of them name")
    names = columns[words[0] if name_column is None else name_column]
    if (faulty := _titled(header, words, _ID_TITLES[:-2])) is not None and not numbers:
        raise ValueError(f"the column {rows[0][faulty]!r} must have a class's number in every row")
    id_column = _titled(header, numbers, _ID_TITLES)
    if id_column is None and name_column is None:
        if any(columns[place] != columns[numbers[0]] for place in numbers):
            raise ValueError("several columns could hold the classes; add a header that calls one of them id")
        id_column = numbers[0]
    elif id_column is None and numbers[:1] == [0]:  # such as the untitled index that pandas writes
        id_column = 0
    ids = range(len(names)) if id_column is None else [int(float(cell)) for cell in columns[id_column]]
    if len(set(ids)) < len(names):
        raise ValueError("a class's number is in several rows; keep one row for each")
    return dict(zip(ids, names, strict=True))


def _titled(header: Sequence[str], places: Sequence[int], titles: Sequence[str]) -> int | None:
    """Of these columns, the one whose title comes first."""
    return next((place for title in titles for place in places if header[place] == title), None)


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
