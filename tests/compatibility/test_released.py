import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import boxsieve
from boxsieve import Detections, Head, Options
from boxsieve_client import Client, ServiceError, Tls
from tests import real_tensors
from tests.certificates import TOKEN, write_secrets
from tests.compare import assert_identical
from tests.compatibility import surface
from tests.processes import run_python
from tests.servers import running_server

RELEASED = Path(__file__).parents[1] / "data" / "released"
POSE = real_tensors.BY_NAME["yolov8n_pose_320"]
POSE_OPTIONS = Options(max_detections=4, classes=[0], multi_label=False)
# Each has its upgrade step in CHANGELOG.md.
CHANGED_DEFAULTS = ["boxsieve.Options defaults multi_label to False"]


def with_labels_apart(facts):
    """A metric may gain a label, so each is a fact of its own."""
    for fact in facts:
        subject, _, labels = fact.partition(" with the labels ")
        yield subject
        yield from (f"{subject} with the label {label}" for label in re.findall(r"\w+", labels))


FACTS = set(with_labels_apart((RELEASED / "surface.txt").read_text("utf-8").splitlines()))


def test_the_released_surface_has_only_grown():
    current = set(with_labels_apart(surface.facts()))
    # A requirement is the one kind of fact that may go, and may not come.
    assert sorted(fact for fact in FACTS - current if " requires " not in fact) == CHANGED_DEFAULTS
    added = (fact.partition(" requires ") for fact in current - FACTS)
    assert [(name, needed) for name, _, needed in added if needed and f"{name} is callable" in FACTS] == []


def test_each_released_setting_is_read_from_its_variable():
    flags = [fact.split()[-1] for fact in FACTS if fact.startswith("boxsieve-server takes")]
    any_text = ("--no-", "--host", "--config", "--tls-", "--token-")  # The next test gives these.
    variables = [
        f"BOXSIEVE_{flag[2:].replace('-', '_').upper()}" for flag in flags if not flag.startswith(any_text)
    ]
    ended = run_python("-m", "boxsieve_server", **dict.fromkeys(variables, "wrong"))
    assert len(variables) == 22
    assert [name for name in variables if f"{name}: " not in ended.stderr] == []


@pytest.mark.parametrize("given_as", ["keys", "variables"])
def test_a_released_configuration_opens_whole(tmp_path, given_as):
    secrets = write_secrets(tmp_path)
    config, text = tmp_path / "server.toml", (RELEASED / "server.toml").read_text("utf-8")
    env = {"BOXSIEVE_CONFIG": str(config), "BOXSIEVE_HOST": "localhost"}
    if given_as == "keys":
        text = (
            "".join(f'{name.partition("_")[2].lower()} = "{path}"\n' for name, path in secrets.items()) + text
        )
    else:
        env |= secrets
    config.write_text(text)
    tls = Tls(ca=tmp_path / "ca", cert=tmp_path / "cert", key=tmp_path / "key")

    with running_server(env=env) as server:
        assert server.address.startswith("localhost:")
        with Client(server.address, tls=tls, token=TOKEN) as client:
            info = client.server_info()
        with Client(server.address, tls=tls) as client, pytest.raises(ServiceError, match="token"):
            client.server_info()
        anonymous = Client(server.address, tls=Tls(ca=tls.ca), token=TOKEN, retry=False)
        with anonymous, pytest.raises(ServiceError, match="UNAVAILABLE"):
            anonymous.server_info()

    assert (info.shared_memory, info.max_message_bytes, info.max_result_bytes) == (True, 10**8, 2**25)
    assert {name: model.head for name, model in info.models.items()} == {
        "bare": Head("yolov8"),
        "yolox.v1": Head("yolox", strides=(8, 16, 32), input_size=(416, 416), resize="top_left"),
        "pose": POSE.head,
        "table": Head("rows", box_format="cxcywh", coord_start=2, score_index=1, id_index=0),
        "face": Head(
            "boxes_scores",
            activation="softmax",
            background_class=0,
            variances=(0.1, 0.2),
            scale={"boxes": 0.02, "scores": 0.004},
            zero_point={"boxes": 3, "scores": -128},
        ),
    }
    assert info.models["face"].options == Options(
        score_threshold=(0.5, 0.7),
        iou_threshold=0.3,
        max_detections=None,
        max_per_class=20,
        max_candidates=200,
        multi_label=True,
        class_agnostic=True,
        classes=(1,),
        method="soft_gaussian",
        sigma=0.25,
        overlap="diou",
    )


def todays_answer(head=POSE.head, options=POSE_OPTIONS):
    return boxsieve.postprocess(POSE.inputs(), head, options, image_sizes=POSE.image_sizes())


def test_released_pickles_open_and_work():
    stored = pickle.loads((RELEASED / "results.pickle").read_bytes())
    assert (stored["head"], stored["options"]) == (POSE.head, POSE_OPTIONS)
    assert stored["quantised_head"] == Head("boxes_scores", scale={"boxes": 0.02, "scores": 0.004})
    today = todays_answer(stored["head"], stored["options"])
    assert_identical(stored["found"], today)
    assert stored["found"].to_coco(category_ids="classes") == today.to_coco(category_ids="classes")
    assert_identical(boxsieve.merge([stored["found"]]), boxsieve.merge([today]))
    assert (len(stored["image"]), stored["image"].truncated) == (4, True)
    np.testing.assert_array_equal(stored["image"].keypoints, stored["found"][1].keypoints)


def test_results_are_still_saved_and_opened_field_by_field(tmp_path):
    np.savez(tmp_path / "today.npz", **vars(todays_answer()))
    for path in (RELEASED / "results.npz", tmp_path / "today.npz"):
        with np.load(path) as stored:
            assert_identical(Detections(**stored), todays_answer())
