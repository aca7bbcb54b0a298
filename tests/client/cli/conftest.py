import json
import socket
from dataclasses import dataclass
from pathlib import Path

import pytest

from boxsieve_client.cli import main
from tests.servers import running_server

SAMPLE = Path(__file__).resolve().parents[3] / "examples" / "sample"
CONFIG = """
[models.yolo]
head = { layout = "yolov8", input_size = [640, 640] }
options = { score_threshold = 0.8, max_detections = 7 }

[models.yolo_bare]
head = "yolov8"
"""


@dataclass
class Result:
    status: int
    out: str
    err: str

    def json(self, status=0):
        assert self.status == status, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def refusal(self, status=2):
        """The one line that a failed command prints."""
        assert (self.status, self.out) == (status, ""), self.err
        [line] = self.err.splitlines()
        return line


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs `boxsieve` in an empty folder. Strings are split into words, and paths are not."""
    monkeypatch.chdir(tmp_path)

    def run(*parts):
        words = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        with pytest.raises(SystemExit) as ended:
            main(words)
        return Result(ended.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def tensor():
    return SAMPLE / "coffee_yolov8n.npz"


@pytest.fixture
def photo():
    return SAMPLE / "coffee.jpg"


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    config = tmp_path_factory.mktemp("cli") / "server.toml"
    config.write_text(CONFIG)
    with running_server("--config", config, "--shared-memory") as server:
        yield server.address


@pytest.fixture
def dead_address():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
