"""Class names from a table, whose columns are found by their header."""

import csv
import re
from collections.abc import Sequence

_WHOLE_NUMBER = re.compile(r"\d{1,9}(\.0+)?|\d\.\d+[eE]\+0?\d")  # also as a spreadsheet or NumPy formats it
_NAME_TITLES = ("name", "names", "classname", "categoryname", "displayname", "labelname")
_ID_TITLES = ("classid", "categoryid", "labelid", "id", "classindex", "index")
_TITLES_OF_EITHER = ("label", "class", "category")

Rows = dict[int, list[str]]
"""Cells, by the number of their line."""


def read_table(lines: Sequence[str], *, is_csv_file: bool) -> dict[int, str]:
    """Empty if the lines may be a mere list of names. Raises `ValueError` for an ambiguous table."""
    titles, rows = _split_header(_read_rows(lines))
    places = range(max(map(len, [titles, *rows.values()])))
    columns = [[row[place] if place < len(row) else "" for row in rows.values()] for place in places]
    numbers = [place for place in places if all(map(_WHOLE_NUMBER.fullmatch, columns[place]))]
    words = [place for place in places if place not in numbers and any(columns[place])]

    def titled(sure_titles: Sequence[str], fitting: Sequence[int]) -> int | None:
        sure = [titles.index(title) for title in sure_titles if title in titles]
        either = [
            place for place, title in enumerate(titles) if place in fitting and title in _TITLES_OF_EITHER
        ]
        return next(iter(sure + either), None)

    name_column, id_column = titled(_NAME_TITLES, words), titled(_ID_TITLES, numbers)
    if not is_csv_file and (name_column is None or (id_column is None and not numbers)):
        return {}
    if name_column is None:
        if not (numbers and words):
            return {}
        if len(words) > 1:
            raise ValueError("several columns could hold the names; add a header that calls one of them name")
        if id_column is None and any(columns[place] != columns[numbers[0]] for place in numbers):
            raise ValueError("several columns could hold the classes; add a header that calls one of them id")
        name_column, id_column = words[0], numbers[0] if id_column is None else id_column
    elif id_column is None and name_column != 0 and 0 in numbers:  # such as the index that pandas writes
        id_column = 0
    if id_column is None:
        return dict(enumerate(columns[name_column]))
    names: dict[int, str] = {}
    for line, number, name in zip(rows, columns[id_column], columns[name_column], strict=True):
        if not _WHOLE_NUMBER.fullmatch(number) or int(float(number)) in names:
            raise ValueError(f"line {line} needs a class's number that no other line has, got {number!r}")
        names[int(float(number))] = name
    return names


def _read_rows(lines: Sequence[str]) -> Rows:
    delimiter = max("\t;,", key=lambda each: sum(each in line for line in lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: cells for line, cells in rows if any(cells)}


def _split_header(rows: Rows) -> tuple[list[str], Rows]:
    """The columns' titles, and the rows of classes. Above these there may be a heading, or more titles."""
    titles = [[re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in row] for row in rows.values()]
    numbered = [at for at, row in enumerate(rows.values()) if any(map(_WHOLE_NUMBER.fullmatch, row))]
    if numbered and titles[numbered[0]][:2] == ["", "0"]:  # pandas calls a column without a title 0
        numbered.pop(0)
    has_numbers = 2 * len(numbered) >= len(rows) - 3 and numbered[-1:] == [len(rows) - 1]
    above = titles[: numbered[0]] if has_numbers else titles[:-1]
    known = [
        at
        for wanted in (_NAME_TITLES, _TITLES_OF_EITHER)
        for at, row in enumerate(above)
        if set(row) & set(wanted) and (at == 0 or len(row) > 1)
    ]
    header = known[0] if known else len(above) - 1 if has_numbers else -1
    if has_numbers and header + 1 < len(above):
        line = list(rows)[header + 1]
        raise ValueError(f"line {line} has no number, unlike the lines below; give it one, or delete it")
    return titles[header] if header >= 0 else [], dict(list(rows.items())[header + 1 :])
