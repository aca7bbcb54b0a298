import grpc
import pytest
from cryptography.hazmat.primitives import serialization
from grpc_health.v1 import health_pb2, health_pb2_grpc

from boxsieve_protos.v1.postprocess_pb2_grpc import PostprocessServiceStub
from boxsieve_server.config.security import load_certificates, load_token
from boxsieve_server.config.settings import Settings, load_settings
from boxsieve_server.errors import CannotStart, Unauthenticated
from tests.certificates import TOKEN, write_secrets
from tests.server.messages import refusal, request
from tests.servers import running_server

BEARER = [("authorization", f"Bearer {TOKEN}")]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    write_secrets(folder := tmp_path_factory.mktemp("secrets"))
    locked = serialization.load_pem_private_key(pem(folder / "server_key"), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"a"),
    )
    (folder / "locked_key").write_bytes(locked)
    return folder


def pem(path):
    return path.read_text("utf-8-sig").encode()


@pytest.fixture(scope="module")
def guarded(files):
    flags = (
        "--tls-cert",
        files / "server_cert",
        "--tls-key",
        files / "server_key",
        "--tls-client-ca",
        files / "ca",
    )
    with running_server(*flags, "--token-file", files / "token") as server:
        yield server
    assert TOKEN not in server.log


def secure_channel(server, files, *identity):
    credentials = grpc.ssl_channel_credentials(*(pem(files / name) for name in ("ca", *identity)))
    return grpc.secure_channel(server.address, credentials)


@pytest.fixture(scope="module")
def trusted(guarded, files):
    with secure_channel(guarded, files, "key", "cert") as channel:
        yield channel


def test_a_client_with_a_certificate_and_the_token_is_served(trusted):
    stub = PostprocessServiceStub(trusted)
    assert stub.Postprocess(request(), metadata=BEARER).detections.counts
    assert next(stub.PostprocessStream(iter([request()]), metadata=BEARER)).detections.counts


def test_other_clients_cannot_connect(guarded, files):
    strangers = secure_channel(guarded, files), secure_channel(guarded, files, "other_key", "other_cert")
    for channel in (grpc.insecure_channel(guarded.address), *strangers):
        with channel:
            call = PostprocessServiceStub(channel).Postprocess
            assert refusal(call, request(), metadata=BEARER).startswith("UNAVAILABLE")


@pytest.mark.parametrize(
    "method",
    [
        "/boxsieve.v1.PostprocessService/Postprocess",
        "/boxsieve.v1.PostprocessService/PostprocessStream",
        "/boxsieve.v1.PostprocessService/GetServerInfo",
        "/boxsieve.v1.PostprocessService/RegisterRegion",
        "/inference.GRPCInferenceService/ModelInfer",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
        "/no.Such/Method",
    ],
)
def test_every_service_needs_the_token(trusted, method):
    assert refusal(trusted.unary_unary(method), b"").startswith("UNAUTHENTICATED: this server needs a token")


@pytest.mark.parametrize(
    "value", ["", "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN]
)
def test_a_wrong_token_is_refused(trusted, value):
    call = PostprocessServiceStub(trusted).Postprocess
    assert refusal(call, request(), metadata=[("authorization", value)]).startswith("UNAUTHENTICATED")


def test_health_needs_no_token(trusted):
    answer = health_pb2_grpc.HealthStub(trusted).Check(health_pb2.HealthCheckRequest())
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_the_token_may_come_from_the_environment(monkeypatch, files):
    monkeypatch.setenv("BOXSIEVE_TOKEN", f"{TOKEN}\n")
    token = load_token(Settings())
    token.check([("authorization", f"bearer {TOKEN}")])
    with pytest.raises(Unauthenticated):
        token.check([])
    with pytest.raises(CannotStart, match="both set"):
        load_token(Settings(token_file=files / "token"))


@pytest.mark.parametrize("secret", ["", " \n", "c" * 15, f"{TOKEN} two", f"{TOKEN}\ntwo", f"{TOKEN}ï"])
def test_an_unusable_token_does_not_leave_the_server_open(monkeypatch, secret):
    monkeypatch.setenv("BOXSIEVE_TOKEN", secret)
    with pytest.raises(CannotStart, match="BOXSIEVE_TOKEN must hold one token"):
        load_token(Settings())


@pytest.mark.parametrize("key", ["token_file", "tls_cert", "tls_key", "tls_client_ca", "config"])
def test_an_empty_setting_does_not_leave_the_server_open(monkeypatch, key):
    flag = f"--{key.replace('_', '-')}"
    for nothing in ("", "null"):
        with pytest.raises(CannotStart, match=f"{flag} is empty"):
            load_settings([flag, nothing])
    monkeypatch.setenv(f"BOXSIEVE_{key.upper()}", "")
    with pytest.raises(CannotStart, match=f"BOXSIEVE_{key.upper()} is empty"):
        load_settings([])


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("BOXSIEVE_TOKENFILE", "TOKEN_FILE"),
        ("BOXSIEVE_TOKEN_PATH", "TOKEN"),
        ("BOXSIEVE_AUTH_TOKEN", "TOKEN"),
        ("BOXSIEVE_TOEKN", "TOKEN"),
        ("boxsieve_token", "TOKEN"),
        ("BOXSEIVE_TOKEN", "TOKEN"),
        ("BOXSIVE_TOKEN_FILE", "TOKEN_FILE"),
        ("BOX_SIEVE_TLS_KEY", "TLS_KEY"),
        ("BOXSIEVE_SSL_CERTIFICATE", "TLS_CERT"),
        ("BOXSIEVE_TLS_CA", "TLS_CLIENT_CA"),
        ("BOXSIEVE_CONFIG_FILE", "CONFIG"),
        ("BOXSIEVE_MAX_STREAM", "MAX_STREAMS"),
    ],
)
def test_a_misspelt_variable_does_not_leave_the_server_open(monkeypatch, name, meant):
    monkeypatch.setenv(name, TOKEN)
    with pytest.raises(CannotStart, match=f"{name} is not a setting; did you mean .*BOXSIEVE_{meant}[ ?]"):
        load_settings([])


def test_no_flag_takes_the_token():
    with pytest.raises(SystemExit):
        load_settings(["--token", TOKEN])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"tls_cert": "cert"}, "needs both"),
        ({"tls_client_ca": "ca"}, "needs both"),
        ({"tls_cert": "absent", "tls_key": "key"}, "--tls-cert: cannot read .*absent"),
        ({"tls_cert": "key", "tls_key": "cert"}, "--tls-cert: .* holds no certificate"),
        ({"tls_cert": "cert", "tls_key": "cert"}, "--tls-key: .* must be the PEM private key"),
        ({"tls_cert": "cert", "tls_key": "other_key"}, "--tls-key: .* must be the PEM private key"),
        ({"tls_cert": "cert", "tls_key": "locked_key"}, "--tls-key: .* is encrypted"),
        (
            {"tls_cert": "cert", "tls_key": "key", "tls_client_ca": "token"},
            "--tls-client-ca: .* no certificate",
        ),
    ],
)
def test_bad_tls_files_are_named(files, names, message):
    with pytest.raises(CannotStart, match=message):
        load_certificates(Settings(**{key: files / name for key, name in names.items()}))
