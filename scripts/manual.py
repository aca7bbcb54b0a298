"""MkDocs' hook. It lays the site out as the repository is, so that one link works in both.

It also writes the two pages that come from the code: the Python API and the commands' flags.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
_MODULES = (
    "boxsieve",
    "boxsieve.ops",
    "boxsieve.onnx",
    "boxsieve.torch",
    "boxsieve.ultralytics",
    "boxsieve.sahi",
    "boxsieve_client",
)
_COMMANDS = (
    *(f"boxsieve {name}" for name in ("detect", "run", "export", "load", "health", "info")),
    "boxsieve-server",
)


class SharedDescriptions(griffe.Extension):
    """Where a docstring describes `a, b:` together, griffe would take `b` for the type of `a`."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"^ +\w+(, \w+)+:", lambda names: names[0].replace(", ", "/"), obj.docstring.value, flags=re.M
            )


def on_files(files: Files, config: MkDocsConfig) -> Files:
    from_theme = [file for file in files if file.src_dir != config.docs_dir]
    linked = [File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, False) for path in _linked()]
    api = "\n\n".join(["# Python API", *(f"::: {module}" for module in _MODULES)])
    flags = "\n\n".join(["# Flags", *(f"## {each}\n\n```text\n{_help(each)}```" for each in _COMMANDS)])
    generated = [
        File.generated(config, "api.md", content=api),
        File.generated(config, "flags.md", content=flags),
    ]
    return Files([*from_theme, *linked, *generated])


def _linked() -> list[Path]:
    """The README, and every file that its links lead to."""
    found = [ROOT / "README.md"]
    for page in (path for path in found if path.suffix == ".md"):
        for link in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            target = (page.parent / link).resolve()
            if target.is_file() and target not in found:
                found.append(target)
    return found


def _help(command: str) -> str:
    program, *words = command.split()
    environment = os.environ | {"COLUMNS": "100", "NO_COLOR": "1"}
    return subprocess.check_output(
        [Path(sys.executable).with_name(program), *words, "--help"], env=environment, text=True
    )
