"""The server's settings. A flag beats a BOXSIEVE_* variable, which beats the TOML file."""

import os
import re
import tomllib
from argparse import HelpFormatter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, ValidationError
from pydantic_settings import (
    BaseSettings,
    CliSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from boxsieve import InvalidInput
from boxsieve_server.config.model_tables import check_keys, describe_fault, parse_models
from boxsieve_server.config.models import Model
from boxsieve_server.config.variables import DEFAULT_HOST_VARIABLE, PREFIX, read_variables
from boxsieve_server.errors import CannotStart

MIB = 2**20
# A body is held three times over and a result four times, and a quarter of the memory is for other calls.
_MESSAGES_A_WORKER, _RESULTS_A_WORKER = 4, 6


def _check_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name):
        raise ValueError(f"Input should be auto, cpu, cuda or cuda:N, got {name!r}")
    return name


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"Input should be a number, got {value}")
    return value


_NOT_BOOL = BeforeValidator(_refuse_bool)
Count = Annotated[int, Field(ge=1), _NOT_BOOL]
Port = Annotated[int, Field(ge=0, le=65535), _NOT_BOOL]
Size = Annotated[ByteSize, Field(ge=1), _NOT_BOOL]


class Settings(BaseSettings):
    """Serve detector post-processing over gRPC.

    Each flag can also be given as a variable (--max-streams as BOXSIEVE_MAX_STREAMS) or as a key of
    the TOML file (max_streams). A size is in bytes, or has a unit: 256MiB, 1GB.
    """

    model_config = SettingsConfigDict(
        cli_prog_name="boxsieve-server",
        cli_kebab_case=True,
        cli_implicit_flags=True,
        cli_hide_none_type=True,
        frozen=True,
    )

    host: str = Field("127.0.0.1", min_length=1, description="the address to listen on")
    port: Port = Field(50051, description="0 picks a free port")
    device: Annotated[str, AfterValidator(_check_device)] = Field(
        "auto", description="cpu, cuda (every GPU), cuda:N, or auto: the faster for each request"
    )
    workers: Count = Field(1, le=256, description="serving processes behind the one port")
    config: Path | None = Field(None, description="a TOML file of settings and named models")
    shared_memory: bool = Field(False, description="let clients on this machine lend host and GPU memory")
    compression: bool = Field(False, description="accept compressed requests, whose memory nothing can limit")
    max_message_bytes: Size = Field(ByteSize(256 * MIB), lt=2**31, description="the largest request")
    max_result_bytes: Size = Field(ByteSize(256 * MIB), le=1024 * MIB, description="the largest result")
    max_images: Count = Field(2**16, lt=2**31, description="the most images in one request")
    max_rows: Count = Field(2**24, description="the most rows, or boxes, in one image")
    max_classes: Count = Field(2**16, description="the most class scores in one row")
    max_work: Count = Field(10**11, description="the most scores and pairs of boxes that a request may need")
    max_in_flight_bytes: Size = Field(
        ByteSize(2048 * MIB),
        description="memory for all requests and replies; the default is for each worker",
    )
    max_requests: Count = Field(256, description="unary calls being served or waiting; more are refused")
    max_streams: Count = Field(128, description="open streams; more are refused")
    max_regions: Count = Field(512, description="registered shared regions; more are refused")
    stream_window: Count = Field(16, description="frames of one stream read ahead of their answers")
    # At 4 MiB a frame came 13% sooner, but an overloaded server received what it refused, and served half.
    window_bytes: Size = Field(
        ByteSize(MIB // 4), ge=2**16, le=2**30, description="what a call may send before it is admitted"
    )
    stall_seconds: Annotated[float, _NOT_BOOL] = Field(
        60,
        gt=0,
        le=10**6,
        description="the time for a request to arrive, or a reply to leave",
    )
    shutdown_grace_seconds: Annotated[float, _NOT_BOOL] = Field(
        25, ge=0, le=86400, description="how long SIGTERM waits for admitted work"
    )
    connection_age_seconds: Annotated[float | None, _NOT_BOOL] = Field(
        None,
        ge=0.1,
        le=10**6,
        description="have clients reconnect this often, so that they find new replicas",
    )
    tls_cert: Path | None = Field(None, description="serve TLS with this PEM certificate chain")
    tls_key: Path | None = Field(None, description="its PEM private key")
    tls_client_ca: Path | None = Field(None, description="require client certificates signed by these CAs")
    token_file: Path | None = Field(
        None, description="require this file's bearer token; or put the token in BOXSIEVE_TOKEN"
    )
    metrics_port: Port | None = Field(
        None, description="serve /metrics, /livez and /readyz here; 0 picks a port"
    )
    health_port: Port | None = Field(None, description="serve only /livez and /readyz here, over HTTP")
    log_format: Literal["text", "json"] = Field("text", description="json writes one object a line")
    log_requests: Literal["none", "failed", "all"] = Field("failed", description="which requests are logged")
    tracing: bool = Field(False, description="send OpenTelemetry spans where the OTEL_* variables say")

    @property
    def worker_bytes(self) -> int:
        """Each worker's part of the memory. By default it has room for the largest message or result."""
        if "max_in_flight_bytes" in self.model_fields_set:
            return self.max_in_flight_bytes // self.workers
        return max(
            int(self.max_in_flight_bytes),
            _MESSAGES_A_WORKER * self.max_message_bytes,
            _RESULTS_A_WORKER * self.max_result_bytes,
        )

    @property
    def largest_request(self) -> int:
        return min(int(self.max_message_bytes), self.worker_bytes // _MESSAGES_A_WORKER)

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        """`load_settings` reads the sources itself, so that an error can say where a value came from."""
        return (sources["init_settings"],)


_FILE_KEYS = [*(name for name in Settings.model_fields if name != "config"), "models"]
_SECURITY_KEYS = ("config", "tls_cert", "tls_key", "tls_client_ca", "token_file")


def load_settings(arguments: Sequence[str]) -> tuple[Settings, dict[str, Model]]:
    flags = CliSettingsSource[Any](Settings, cli_parse_args=list(arguments), formatter_class=HelpFormatter)()
    variables = read_variables(Settings.model_fields)
    origins = {key: PREFIX + key.upper() for key in variables}
    origins |= {key: f"--{key.replace('_', '-')}" for key in flags}
    given = {key: value for key, value in variables.items() if value or key in _SECURITY_KEYS} | flags
    for key in _SECURITY_KEYS:
        # A secret that failed to load must not leave the server open.
        if key in given and not given[key]:
            raise CannotStart(f"{origins[key]} is empty; give it a file's path, or leave it out")
    path = given.get("config")
    file, models = _read_file(Path(path)) if path else ({}, {})
    origins |= {key: f"{path}: {key}" for key in file.keys() - given.keys()}
    defaults = {"host": host} if (host := os.environ.get(DEFAULT_HOST_VARIABLE)) else {}
    try:
        return Settings.model_validate(defaults | file | given), models
    except ValidationError as error:
        faults = (f"{origins[str(fault['loc'][0])]}: {describe_fault(fault)}" for fault in error.errors())
        raise CannotStart("\n".join(faults)) from None


def _read_file(path: Path) -> tuple[dict[str, Any], dict[str, Model]]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        check_keys(table, _FILE_KEYS)
        return table, parse_models(table.pop("models", {}), path.parent)
    except OSError as error:
        raise CannotStart(f"cannot read the configuration file {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise CannotStart(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise CannotStart(f"{path} is not valid TOML: {error}") from None
    except InvalidInput as error:
        raise CannotStart(f"{path}: {error}") from None
