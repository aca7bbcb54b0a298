"""The head and options that a command's flags choose, and the library's refusals worded in flags."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import boxsieve
from boxsieve import Detections, Head, InvalidInput, Options
from boxsieve_client import Client
from boxsieve_client.cli.connection import ConnectionFlags, TransportFlag
from boxsieve_client.cli.field_flags import FIELD_NAMES, HeadFlags, OptionFlags, given_fields
from boxsieve_client.cli.flags import flag_name, option
from boxsieve_client.server_info import ServerInfo

ModelFlag = Annotated[str | None, option("NAME", "One of the server's models, in place of --head.")]

_FLAGS = FIELD_NAMES | {"font", "category_ids", "channel_order", "mean", "std"}


class Detector(NamedTuple):
    """`model` is set while the head is still that of the server's model."""

    head: Head
    options: Options
    model: str | None = None
    client: Client | None = None
    device: str | None = None

    def postprocess(self, inputs: Any, sizes: Any = None) -> Detections:
        run_here = partial(boxsieve.postprocess, inputs, self.head, self.options, image_sizes=sizes)
        if self.client is None:
            return run_here(device=self.device)
        head = None if self.model else self.head
        try:
            return self.client.postprocess(inputs, head, self.options, model=self.model, image_sizes=sizes)
        except InvalidInput:
            run_here()  # The server's refusal is mere text. Raised here, it can be worded in flags.
            raise


@dataclass
class DetectorFlags:
    head_flags: HeadFlags
    option_flags: OptionFlags
    head: Annotated[
        str | None,
        option("LAYOUT|FILE", "A layout such as yolov8, or a model's .onnx or config.json. Flags adjust it."),
    ] = None

    def choose(self, model: str | None, server: ServerInfo | None, export: Path | None = None) -> Detector:
        """`export` is an ONNX file that gives whatever the flags leave unsaid."""
        head_fields, option_fields = given_fields(self.head_flags), given_fields(self.option_flags)
        if model is None:
            return Detector(_read_head(self.head, head_fields, export), Options(**option_fields))
        if self.head is not None:
            raise InvalidInput("--model takes its head from the server, so leave out --head")
        if server is None:
            raise InvalidInput("--model names one of a server's models; pass --server too, or use --head")
        if model not in server.models:
            raise InvalidInput(
                f"the server has no model {model!r}; it has {', '.join(server.models) or 'none'}"
            )
        head, options = server.models[model]
        return Detector(
            replace(head, **head_fields), replace(options, **option_fields), None if head_fields else model
        )


@dataclass
class RunFlags:
    """Of a command that post-processes either in this process or on a server."""

    detector: DetectorFlags
    connection: ConnectionFlags
    model: ModelFlag = None
    transport: TransportFlag = "auto"
    device: Annotated[str | None, option("NAME", "Without --server: cpu, cuda or cuda:N.", "cpu")] = None

    @contextmanager
    def open(self, export: Path | None = None) -> Iterator[tuple[Detector, ServerInfo | None]]:
        is_remote = self.connection.server is not None
        if is_remote and self.device is not None:
            raise InvalidInput(
                "--device chooses where this process computes, and a server has its own; drop one"
            )
        if not is_remote and self.transport != "auto":
            raise InvalidInput("--transport says how tensors travel to a server; pass --server too")
        with self.connection.connect(self.transport) if is_remote else nullcontext() as client:
            server = client.server_info() if client else None
            detector = self.detector.choose(self.model, server, export)
            yield detector._replace(client=client, device=self.device), server


def _read_head(source: str | None, fields: Mapping[str, Any], export: Path | None) -> Head:
    suffix = Path(source or "").suffix.lower()
    if source and suffix == ".onnx":
        return Head.from_onnx(source, **fields)
    if source and suffix == ".json":
        head = Head.from_transformers(source, **fields)
        if export and "input_size" not in fields:
            size = Head.from_onnx(export, layout=head.layout).input_size
            return replace(head, input_size=size or head.input_size)
        return head
    fields = {"layout": source, **fields} if source else fields
    if export:
        return Head.from_onnx(export, **fields)
    if "layout" not in fields:
        raise InvalidInput(
            "say how to read the tensor with --head: a layout such as yolov8, or a model's file"
        )
    return Head(**fields)


def describe_error(error: InvalidInput | OSError) -> str:
    if isinstance(error, InvalidInput):
        return error.worded(as_flag) + "; --key chooses among the outputs" * (error.field == "inputs")
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def as_flag(name: str, value: str) -> str:
    """A field and its Python value, as they are typed on the command line."""
    if name.partition("[")[0] not in _FLAGS:
        return "--image or --image-size" if name == "image_sizes" else name
    if value in ("True", "False"):
        return flag_name(name if value == "True" else f"no_{name}")
    typed = value.strip("\"'") if value[:1] in "\"'" else value.strip("()").replace(" ", "").upper()
    return f"{flag_name(name)} {typed}".strip()
