import subprocess
import sys

from PIL import Image

from tests.processes import ROOT, printed_by


def test_the_demo_finds_the_cup_and_draws_it(tmp_path):
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/demo.py"], cwd=tmp_path, text=True)
    assert "Back end: c" in printed
    assert "41 cup 0.833" in " ".join(printed.split())
    with Image.open(tmp_path / "build/demo.jpg") as picture:
        assert picture.size == (600, 400)


def test_the_sanitizers_cases_launch_every_kernel():
    assert printed_by("-m", "scripts.sanitizer_cases") == "every kernel ran\n"
