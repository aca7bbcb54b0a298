"""TLS and the token, through both clients and the command."""

import asyncio
from dataclasses import replace

import pytest

from boxsieve import InvalidInput
from boxsieve_client import AsyncClient, Client, ServiceError, Tls
from boxsieve_client.cli import main
from tests.certificates import NAME, TOKEN, write_secrets
from tests.client.streams import assert_answers
from tests.frames import random_rows
from tests.servers import running_server

ROWS = random_rows()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets")


@pytest.fixture(scope="module")
def guarded(files):
    with running_server("--shared-memory", env=write_secrets(files)) as server:
        yield server


@pytest.fixture
def tls(guarded, files):
    return Tls(ca=files / "ca", cert=files / "cert", key=str(files / "key"))


def test_every_kind_of_call_carries_the_credentials(guarded, tls, connect):
    async def call():
        async with AsyncClient(guarded.address, tls=tls, token=TOKEN) as client:
            assert (await client.server_info()).shared_memory
            return await client.postprocess(ROWS, "rows")

    with connect(guarded.address, tls=tls, token=TOKEN, transport="shared_memory") as stream:
        assert_answers([*stream([ROWS], "rows"), asyncio.run(call())], [ROWS] * 2)


def test_a_list_of_replicas_is_checked_against_its_first_name_or_the_one_given(guarded, tls):
    for first, name in ((guarded.address, None), (f"localhost:{guarded.port}", NAME)):
        with Client([first, guarded.address], tls=replace(tls, server_name=name), token=TOKEN) as client:
            assert_answers([client.postprocess(ROWS, "rows")], [ROWS])


def test_without_a_ca_the_systems_are_trusted(guarded, tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.ca))
    with Client(guarded.address, tls=replace(tls, ca=None), token=TOKEN) as client:
        assert client.server_info().devices


def test_a_connection_without_trust_on_both_sides_fails(guarded, tls, files):
    strangers = replace(tls, ca=files / "other_ca"), replace(tls, server_name="other.example")
    for wrong in (None, True, Tls(ca=tls.ca), *strangers):
        client = Client(guarded.address, tls=wrong, token=TOKEN, retry=False)
        with client, pytest.raises(ServiceError, match="UNAVAILABLE"):
            client.server_info()


@pytest.mark.parametrize("token", [None, "wrong"])
def test_a_stream_of_large_frames_reports_a_bad_token(guarded, tls, connect, token):
    client = connect(guarded.address, tls=tls, token=token, transport="inline")
    with client as stream, pytest.raises(ServiceError, match="UNAUTHENTICATED"):
        list(stream([random_rows(1, 200_000)] * 3, "rows"))


def test_bad_credentials_are_refused_without_quoting_them(tls, files):
    for settings, message in [
        ({"tls": "ca.pem"}, "tls must be"),
        ({"tls": Tls(ca=files / "absent")}, "cannot read"),
        ({"tls": Tls(ca=files / "token")}, "not PEM"),
        ({"tls": Tls(ca=tls.key)}, "no valid certificate"),
        ({"tls": Tls(cert=tls.cert)}, "needs both"),
        ({"tls": replace(tls, key=files / "server_key")}, "must be the unencrypted key"),
        ({"tls": replace(tls, key=f"-----BEGIN {TOKEN}")}, "not its contents"),
        ({"token": f"{TOKEN}\nother: header"}, "one line"),
        ({"token": ""}, "not empty"),
    ]:
        with pytest.raises(InvalidInput, match=message) as caught:
            Client(**settings)
        assert TOKEN not in str(caught.value)


def test_the_commands_take_the_credentials(guarded, files, monkeypatch, capfd):
    def status(*words):
        flags = [f"--tls-{name}={files / name}" for name in ("ca", "cert", "key")]
        with pytest.raises(SystemExit) as ended:
            main([*words, "--server", guarded.address, *flags])
        return ended.value.code

    assert (status("health"), status("info")) == (0, 1)
    assert "--token-file or BOXSIEVE_TOKEN" in capfd.readouterr().err
    assert status("info", f"--token-file={files / 'token'}") == 0
    monkeypatch.setenv("BOXSIEVE_TOKEN", TOKEN)
    assert status("load", "--requests=2", "--warm-up=0", "--max-error-rate=0", "--retry") == 0
