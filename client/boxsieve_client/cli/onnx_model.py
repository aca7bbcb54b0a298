"""A detector in ONNX Runtime, run on one picture at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve import InvalidInput
from boxsieve.engine import checks
from boxsieve_client.cli.flags import check_extra

_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
_PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")


def _with_free_sizes(path: Path) -> bytes:
    import onnx

    model = onnx.load(path)
    weights = {each.name for each in model.graph.initializer}
    for value in (*model.graph.input, *model.graph.output):
        if value.name not in weights:
            for position, axis in enumerate(value.type.tensor_type.shape.dim):
                if position != 1:
                    axis.Clear()
    del model.graph.value_info[:]
    return bytes(model.SerializeToString())


class OnnxModel:
    def __init__(self, path: Path, output_names: Sequence[str] | None, frees_sizes: bool) -> None:
        check_extra("boxsieve detect", "onnxruntime", "detect")
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 4  # Its errors are raised too.
        providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
        try:
            model = _with_free_sizes(path) if frees_sizes else path
            self._session = onnxruntime.InferenceSession(model, settings, providers)
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise InvalidInput(f"ONNX Runtime cannot load {path}: {error}") from None
        self._path, inputs = path, self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in _DTYPES else []
        if len(shape) != 4 or 3 not in (shape[1], shape[3]):
            got = ", ".join(f"{each.name} {each.type} {each.shape}" for each in inputs)
            raise InvalidInput(
                f"{path} must take only an image of three channels, as float32, float16 or uint8, got {got}; "
                "run it yourself, and give its outputs to boxsieve run"
            )
        self._input, self._channels_last = inputs[0], shape[3] == 3
        self._batch_size = shape[0] if isinstance(shape[0], int) and shape[0] > 0 else 1
        self.takes_bytes = self._input.type == "tensor(uint8)"
        declared = [each.name for each in self._session.get_outputs()]
        self._output_names = [checks.choice("--key", name, declared) for name in output_names or declared]

    def run(self, image: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """The outputs for an image [h, w, 3], by name."""
        image = image if self._channels_last else image.transpose(2, 0, 1)
        batch = np.array([image] * self._batch_size, _DTYPES[self._input.type])
        try:
            outputs = self._session.run(self._output_names, {self._input.name: batch})
        except Exception as error:
            problem = (
                f"{self._path} cannot run on an input {list(batch.shape)}: {' '.join(str(error).split())}"
            )
            raise InvalidInput(problem, cure="check $input_size") from None
        if self._batch_size > 1:
            outputs = [output[:1] for output in outputs]
        return dict(zip(self._output_names, outputs, strict=True))
