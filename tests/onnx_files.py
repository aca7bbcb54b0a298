"""ONNX files that have only what an export declares: shapes and metadata."""

from onnx import TensorProto, helper, save


def write_export(folder, outputs, metadata=(), image=(1, 3, 640, 640)):
    named = (
        outputs if isinstance(outputs, dict) else {f"output{at}": shape for at, shape in enumerate(outputs)}
    )
    inputs, declared = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
        for shapes in ({"images": image}, named)
    )
    model = helper.make_model(helper.make_graph([], "export", inputs, declared))
    helper.set_model_props(model, dict(metadata))
    save(model, folder / "model.onnx")
    return folder / "model.onnx"
