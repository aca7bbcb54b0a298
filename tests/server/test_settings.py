import os
import re
from pathlib import Path

import numpy as np
import pytest

from boxsieve import Head, Options, postprocess
from boxsieve_server.config.settings import load_settings
from boxsieve_server.errors import CannotStart
from tests.servers import MODELS_FILE

DOCKERFILE = Path(__file__).parents[2] / "Dockerfile"


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("BOXSIEVE_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def load(tmp_path):
    def load(contents, *flags):
        path = tmp_path / "server.toml"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return load_settings(["--config", str(path), *flags])

    return load


def test_defaults():
    settings, models = load_settings([])
    assert (settings.host, settings.port, settings.device) == ("127.0.0.1", 50051, "auto")
    assert (settings.max_message_bytes, settings.shared_memory, models) == (256 * 2**20, False, {})


def test_a_flag_beats_a_variable_which_beats_the_file(load, monkeypatch):
    monkeypatch.setenv("BOXSIEVE_PORT", "2")
    monkeypatch.setenv("BOXSIEVE_MAX_STREAMS", "2")
    file = "port = 1\nmax_streams = 1\nmax_requests = 1\nshared_memory = true"
    settings, _ = load(file, "--port", "3", "--no-shared-memory")
    assert (settings.port, settings.max_streams, settings.max_requests) == (3, 2, 1)
    assert not settings.shared_memory


def test_the_stored_format_still_loads(monkeypatch):
    monkeypatch.setenv("BOXSIEVE_CONFIG", str(MODELS_FILE))
    settings, models = load_settings([])
    assert settings.max_result_bytes == 64 * 2**20
    assert (models["yolo"].head, models["yolo"].options) == (Head("yolov8", class_count=80), Options())
    assert (models["pose"].head.input_size, models["table"].head) == ((320, 320), Head("rows"))
    assert models["face"].options == Options(score_threshold=(0.5, 0.7), max_detections=None)
    assert (models["table"].options.method, models["table"].options.classes) == ("none", (0, 1))


def test_a_file_saved_on_windows_reads_the_same(load):
    text = MODELS_FILE.read_text()
    assert load(text.replace("\n", "\r\n").encode("utf-8-sig")) == load(text)


def test_the_variables_of_kubernetes_and_of_other_programs_are_not_settings(monkeypatch):
    link, defaults = "tcp://127.0.0.1:443", load_settings([])
    for service in ("BOXSIEVE", "BOXSIEVE_METRICS", "BOXSIEVE_TLS"):
        for name in ("PORT", "PORT_443_TCP"):
            monkeypatch.setenv(f"{service}_{name}", link)
        for name in ("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_GRPC", "PORT_443_TCP_PORT"):
            monkeypatch.setenv(f"{service}_{name}", "443")
    for name in ("THREADS", "ADDRESS", "URL", "SERVER", "VERSION", "HOME", "IMAGE", "TEST_KERNELS"):
        monkeypatch.setenv(f"BOXSIEVE_{name}", "1")
    monkeypatch.setenv("BOXSIEVE_WORKERS", "")
    assert load_settings([]) == defaults


def test_the_images_host_gives_way_to_the_file(load, monkeypatch):
    for name, value in re.findall(r"(BOXSIEVE_\w+)=(\S+)", DOCKERFILE.read_text()):
        monkeypatch.setenv(name, value)
    assert (load("")[0].host, load('host = "127.0.0.1"')[0].host) == ("0.0.0.0", "127.0.0.1")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("prot = 1", "got 'prot'; did you mean port"),
        ("port = 70000", r"server.toml: port: .*65535, got 70000"),
        ("port = true", "port: Input should be a number"),
        ('device = "gpu"', "device: Input should be auto, cpu, cuda or cuda:N, got 'gpu'"),
        ('max_message_bytes = "lots"', "max_message_bytes: .*got 'lots'"),
        ('max_message_bytes = "2GiB"', "max_message_bytes: .*less than"),
        ("max_message_bytes = inf", "max_message_bytes: "),
        ("port = ", r"not valid TOML.*"),
        ("port = 1".encode("utf-16"), "save it as UTF-8"),
        ("[[models]]", r"models must be .*written \[models.NAME\]"),
        ("[models.a]", "models.a.head: Field required"),
        ('[models]\nhead = "rows"', "models.head: must be a table with keys from head, options"),
        (
            '[models.v1.5]\nhead = "rows"',
            r'models.v1: .*quote a name that has a dot, as in \[models."v1.5"\]',
        ),
        (
            '[models.a]\nhead = "yolov8"\noptions = { classes = [99] }',
            "models.a: options.*: classes .* 80 classes",
        ),
        (
            '[models.a]\nhead = "yolov5"\noptions.iou_threshold = [0, 1]',
            "models.a: options.*: iou_threshold .* 80",
        ),
        (
            '[models.a]\nhead = "yolov8"\noptions.class_count = 3',
            "options: class_count .* move it into the model's head",
        ),
        ("[models.a]\nhead = {}", "models.a.head: layout is missing"),
        ('[models.a]\nhead = "yolo8"', "models.a.head: layout .*did you mean yolov8"),
        ('[models.a.head]\nlayout = "rows"\nclass_cont = 1', "models.a.head.*did you mean class_count"),
        ('[models.a]\nhead = "rows"\noptions = { iou_threshold = 45 }', "models.a.options: iou_threshold"),
        ('[models.a]\nhead = "rows"\noptions = { max_detections = -1 }', 'max_detections.*write "unlimited"'),
    ],
)
def test_a_bad_file_is_refused_by_key(load, contents, message):
    with pytest.raises(CannotStart, match=message):
        load(contents)


@pytest.mark.parametrize(
    ("head", "options"),
    [
        ('"yolov8"', "classes = [79]"),
        ('"boxes_scores"', "classes = [99]"),
        ('{ layout = "detr", class_count = 2 }', "score_threshold = [0.1, 0.2]"),
        ('{ layout = "yolov8", class_count = 2, box_format = "cxcywhr" }', "iou_threshold = [0.1, 0.2]"),
    ],
)
def test_options_that_suit_the_head_load(load, head, options):
    assert list(load(f'[models."v1.5"]\nhead = {head}\noptions = {{ {options} }}')[1]) == ["v1.5"]


def test_a_dense_head_and_the_newer_fields_load(load):
    dense = {"input_size": [64, 64], "strides": [8], "cell_offset": 0.5, "coding": "sides", "unit": "stride"}
    lines = [f"dense.head.{key} = {value!r}" for key, value in ({"layout": "dense"} | dense).items()]
    lines += [
        'named.head = { layout = "yolov8", extra_count = 2, class_names = "coco" }',
        "named.options = { multi_label = false }",
    ]
    models = load("\n".join(["[models]", *lines]))[1]
    assert models["dense"].head == Head("dense", **dense)
    assert models["named"].head == Head("yolov8", extra_count=2, class_names="coco")
    assert models["named"].options == Options(multi_label=False)


def test_thresholds_by_name_and_number_load(load):
    text = """
[models.a]
head = { layout = "yolov8", class_names = "coco" }
options = { classes = ["car", 0, 1], score_threshold = { car = 0.6, 0 = 0.3, default = 0.5 } }"""
    model, output = load(text)[1]["a"], np.zeros((1, 84, 100), np.float32)
    output[0, 2:4], output[0, 4:7, :3] = 10, np.diag([0.4, 0.45, 0.55])
    assert postprocess(output, model.head, model.options)[0].classes.tolist() == [0]


def test_an_error_says_where_the_value_came_from(monkeypatch):
    monkeypatch.setenv("BOXSIEVE_STREAM_WINDOW", "0")
    with pytest.raises(CannotStart, match=r"(?s)--max-streams: .*'many'.*BOXSIEVE_STREAM_WINDOW: .*'0'"):
        load_settings(["--max-streams", "many"])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CannotStart, match=r"absent\.toml: No such file"):
        load_settings(["--config", str(tmp_path / "absent.toml")])
