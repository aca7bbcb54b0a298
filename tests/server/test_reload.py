"""Changing models, certificates and the token under a running server, of one process or of two."""

import json
import re
import shutil
import signal
from functools import partial
from itertools import islice, repeat
from queue import SimpleQueue

import numpy as np
import pytest
import trustme

import boxsieve
from boxsieve import InvalidInput
from boxsieve_client import Client, ServiceError, Tls
from boxsieve_server.config.watching import Watcher
from tests.compare import assert_identical
from tests.frames import random_yolov8
from tests.servers import running_server, wait_until

FRAME = random_yolov8(1, 2000)


def model_file(threshold, name="yolo"):
    return f'[models.{name}]\nhead = "yolov8"\noptions = {{ score_threshold = {threshold} }}\n'


def assert_answered_at(threshold, found):
    assert_identical(found, boxsieve.postprocess(FRAME, "yolov8", score_threshold=threshold))


def reload(server, change, by_signal=True, until="reloaded"):
    """Returns what the server then logged."""
    start = len(server.log)
    change()
    if by_signal:
        server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: until in server.log[start:])
    return server.log[start:]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return tmp_path_factory.mktemp("config") / "server.toml"


@pytest.fixture(scope="module", params=[1, 2])
def reloading(request, config):
    config.write_text(model_file(0.9))
    with running_server("--config", config, "--workers", request.param) as server:
        yield server
    assert server.process.returncode == 0


def replace(path, text):
    """As Kubernetes does: the new file appears at once, behind a link."""
    versions = len(list(path.parent.iterdir()))
    (target := path.with_suffix(f".{versions}")).write_text(text)
    (link := path.with_suffix(".link")).symlink_to(target)
    link.replace(path)


@pytest.fixture
def server(reloading, config):
    reload(reloading, lambda: replace(config, model_file(0.9)), by_signal=False)
    return reloading


@pytest.mark.parametrize("transport", ["auto", "prefilter"])
def test_a_call_never_meets_a_stale_prefilter(server, config, transport):
    with Client(server.address, transport=transport, retry=False) as client:
        assert_answered_at(0.9, client.postprocess(FRAME, model="yolo"))
        logged = len(server.log)
        reload(server, lambda: replace(config, model_file(0.3)))
        for _ in range(3):
            assert_answered_at(0.3, client.postprocess(FRAME, model="yolo"))
        assert "WARNING" not in server.log[logged:]


def test_a_stream_that_reuses_its_buffer_never_meets_a_stale_prefilter(server, config):
    go_on = SimpleQueue()

    def camera():
        buffer = np.empty_like(FRAME)
        while go_on.get():
            buffer[...] = FRAME
            yield buffer
            buffer[...] = 0

    with Client(server.address, retry=False) as client:
        answers = client.stream(camera(), model="yolo")
        go_on.put(True)
        assert_answered_at(0.9, next(answers))
        reload(server, lambda: replace(config, model_file(0.3)))
        for more in (True, True, False):
            go_on.put(more)
        for found in (next(answers), *answers):
            assert_answered_at(0.3, found)


def test_models_come_and_go_and_other_settings_wait_for_a_restart(server, config):
    with Client(server.address) as client:
        client.postprocess(FRAME, model="yolo")
        logged = reload(server, lambda: replace(config, "max_streams = 3\n" + model_file(0.5, "other")))
        assert "a change of max_streams needs a restart" in logged
        assert list(client.server_info().models) == ["other"]
        assert_answered_at(0.5, client.postprocess(FRAME, model="other"))
        with pytest.raises(InvalidInput, match="no model 'yolo'"):
            client.postprocess(FRAME, model="yolo")


def test_the_file_that_a_head_is_read_from_is_watched_too(server, config):
    def name_class(name):
        replace(
            config.with_name("config.json"), json.dumps({"model_type": "rt_detr", "id2label": {"0": name}})
        )

    name_class("cat")
    reload(server, lambda: replace(config, 'models.pets.head = "config.json"'), by_signal=False)
    reload(server, lambda: name_class("dog"), by_signal=False)
    with Client(server.address) as client:
        assert client.server_info().models["pets"].head.class_names[0] == "dog"


def test_a_bad_file_is_logged_and_changes_nothing(server, config):
    for text in ("[models.yolo", model_file(0.3) + "[models.bad]\nhead = 'yolo9'\n", "", None):
        logged = reload(server, partial(replace, config, text) if text is not None else config.unlink)
        assert re.search("ERROR the models could not be reloaded.*server.toml", logged)
        with Client(server.address) as client:
            assert_answered_at(0.9, client.postprocess(FRAME, model="yolo"))


def test_a_file_is_not_read_until_its_writer_has_closed_it(server, config):
    start, options = model_file(0.3).split("options")
    with Client(server.address) as client, config.open("w") as file:
        assert "still being written" in reload(server, lambda: print(start, file=file, flush=True))
        assert_answered_at(0.9, client.postprocess(FRAME, model="yolo"))
        file.write(f"options{options}")
        reload(server, file.close, by_signal=False, until="reloaded the models")
        assert_answered_at(0.3, client.postprocess(FRAME, model="yolo"))


def test_the_watcher_follows_a_swapped_volume_and_a_file_made_anew(tmp_path):
    def swap(version):
        """As the kubelet does."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "token").write_text(version)
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    watcher, path = Watcher(), tmp_path / "token"
    swap("..1")
    path.symlink_to("..data/token")
    first = watcher.version(path)
    swap("..2")
    shutil.rmtree(tmp_path / "..1")
    second = watcher.version(path)
    assert first != second == watcher.version(path)
    assert not second.is_being_written
    path.resolve().unlink()
    with path.open("w") as file:
        print("half", file=file, flush=True)
        assert watcher.version(path).is_being_written
    assert not watcher.version(path).is_being_written


@pytest.mark.parametrize("worker_count", [1, 2])
def test_secrets_are_renewed_beside_a_broken_config_and_a_new_token_ends_streams(tmp_path, worker_count):
    def issue(name):
        authority = trustme.CA()
        leaf = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(tmp_path / name)
        leaf.cert_chain_pems[0].write_to_path(tmp_path / "tls_cert")
        leaf.private_key_pem.write_to_path(tmp_path / "tls_key")

    def connect(authority, token):
        return Client(server.address, tls=Tls(ca=tmp_path / authority), token=token * 6, retry=False)

    issue("old")
    (token_file := tmp_path / "token_file").write_text("old" * 6)
    (config := tmp_path / "config").write_text(model_file(0.9))
    env = {f"BOXSIEVE_{key.upper()}": str(tmp_path / key) for key in ("tls_cert", "tls_key", "token_file")}
    with (
        running_server("--config", config, "--workers", worker_count, env=env) as server,
        connect("old", "old") as old,
    ):
        answers = old.stream(repeat(FRAME), "yolov8")
        next(answers)
        config.write_text("[models")
        assert "reloaded the certificates" in reload(server, lambda: issue("new"), until="reloaded the token")
        reload(server, lambda: token_file.write_text("n"), until="must hold one token")
        assert len(list(islice(answers, 40))) == 40
        reload(server, lambda: token_file.write_text("new" * 6), by_signal=False, until="reloaded the token")
        with pytest.raises(ServiceError, match=r"UNAUTHENTICATED.*token was replaced"):
            list(answers)
        for _ in range(6):
            with connect("new", "new") as new:
                assert_answered_at(0.9, new.postprocess(FRAME, model="yolo"))
        for stale, status in ((("new", "old"), "UNAUTHENTICATED"), (("old", "new"), "UNAVAILABLE")):
            with connect(*stale) as client, pytest.raises(ServiceError, match=status):
                client.server_info()
