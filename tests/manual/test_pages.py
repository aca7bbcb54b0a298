"""The README and the tutorial work as they are written, and no link is broken."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.servers import running_server

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("examples/*.md"),
    *ROOT.glob("examples/*/*.md"),
]
BLOCK = re.compile(r"^(<!-- not tested: (?:installs|needs a GPU) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
DEFAULT_ADDRESS = "localhost:50051"


@pytest.mark.parametrize(
    ("page", "picture"), [("README.md", "out/faces.jpg"), ("docs/tutorial.md", "faces.png")]
)
def test_every_block_runs(page, picture, tmp_path, monkeypatch):
    """A `text` block is how the last command's output begins. A page's Python is one session."""
    pytest.importorskip("onnxruntime")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    session, server, printed = {}, None, ""
    with ExitStack() as stack:
        for left_out, language, code in BLOCK.findall((ROOT / page).read_text("utf-8")):
            if left_out:
                continue
            if DEFAULT_ADDRESS in code:
                code = code.replace(DEFAULT_ADDRESS, server.address)
            if code.startswith("boxsieve-server"):
                server = stack.enter_context(running_server(*shlex.split(code)[1:]))
            elif language == "sh":
                printed = subprocess.check_output(["sh", "-ec", code], text=True)
            elif language == "python":
                exec(code, session)
            else:
                assert language == "text"
                assert printed.startswith(code)
    assert "8 detections" in printed
    assert (tmp_path / picture).is_file()


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_link_is_broken():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert not broken


def test_the_readme_leads_to_every_page():
    readme = prose(ROOT / "README.md")
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in readme]
