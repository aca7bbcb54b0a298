import subprocess
import sys
from pathlib import Path

from PIL import Image

from tests.devices import subprocess_env

ROOT = Path(__file__).resolve().parents[2]


def test_the_demo_finds_the_cup_and_draws_it(tmp_path):
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/demo.py"], cwd=tmp_path, text=True)
    assert "Back end: c" in printed
    assert "41 cup 0.833" in " ".join(printed.split())
    with Image.open(tmp_path / "build/demo.jpg") as picture:
        assert picture.size == (600, 400)


def test_the_sanitizers_cases_launch_every_kernel():
    command = [sys.executable, "-m", "scripts.sanitizer_cases"]
    assert subprocess.check_output(command, cwd=ROOT, env=subprocess_env(), text=True) == "every kernel ran\n"
