"""The door through which the server, the client and the codec reach the library."""

import ast
from pathlib import Path

from boxsieve import engine

ROOT = Path(__file__).resolve().parents[2]


def test_the_engine_has_at_most_twenty_names_and_each_is_used():
    used = set()
    for path in (path for folder in ("server", "client", "protos") for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module == "boxsieve.engine":
                used.update(alias.name for alias in node.names)
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "engine":
                used.add(node.attr)
    assert used == set(engine.__all__)
    assert len(used) <= 20
