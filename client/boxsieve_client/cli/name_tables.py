"""Class names from a table, whose columns are found by their header."""

import csv
import re
from collections.abc import Iterable, Sequence

_WHOLE_NUMBER = re.compile(r"[0-9]{1,9}(\.0)?")
_NAME_TITLES = ("name", "names", "classname", "categoryname", "displayname", "labelname")
_ID_TITLES = ("classid", "categoryid", "labelid", "id", "classindex", "index")
_TITLES_OF_EITHER = ("label", "class", "category")


def read_table(lines: Sequence[str], *, is_csv_file: bool) -> dict[int, str]:
    """Empty if the lines may be a mere list of names. Raises `ValueError` for a table that is in doubt."""
    delimiter = max(",;\t", key=lines[0].count) if lines else ","
    cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [row for row in ([cell.strip() for cell in row] for row in cells) if any(row)]
    if len(rows) < 2:
        return {}
    titles = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in rows[0]]
    has_header = not rows[0][0] or not any(map(_WHOLE_NUMBER.fullmatch, rows[0]))
    places = range(len(titles))
    columns = [[row[place] if place < len(row) else "" for row in rows[has_header:]] for place in places]
    numbers = [place for place in places if all(map(_WHOLE_NUMBER.fullmatch, columns[place]))]
    words = [place for place in places if place not in numbers and any(columns[place])]

    def titled(sure_titles: Iterable[str], fitting: Sequence[int]) -> int | None:
        sure = [place for title in sure_titles for place in places if titles[place] == title]
        return next(iter(sure + [place for place in fitting if titles[place] in _TITLES_OF_EITHER]), None)

    name_column, id_column = titled(_NAME_TITLES, words), titled(_ID_TITLES, numbers)
    if not is_csv_file and (name_column is None or not numbers):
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
    if id_column not in numbers:
        raise ValueError(f"the column {rows[0][id_column]!r} must have a class's number in every row")
    names = {
        int(float(number)): name
        for number, name in zip(columns[id_column], columns[name_column], strict=True)
    }
    if len(names) < len(columns[id_column]):
        raise ValueError("a class's number is in several rows; keep one row for each")
    return names
