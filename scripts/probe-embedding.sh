#!/bin/sh
# Export a model with the boxsieve on PATH, and check that ONNX Runtime and a C program find the sample's cup and table.
# Usage: probe-embedding.sh EXAMPLES_FOLDER
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python - "$1/sample/coffee_yolov8n.npz" <<'PYTHON'
import sys, numpy, onnx
numpy.load(sys.argv[1])["output"].astype("f4").tofile("frame.bin")
text = '<ir_version: 8, opset_import: ["": 17]> detector (float[1, 84, rows] output) => (float[1, 84, rows] output) {}'
onnx.save(onnx.parser.parse_model(text), "in.onnx")
PYTHON
boxsieve export in.onnx out.onnx --head yolov8
boxsieve export in.onnx program.json --head yolov8
library=$(python -c 'import boxsieve.onnx; print(boxsieve.onnx.library_path())')
lib=$(dirname "$library")

python - "$library" <<'PYTHON'
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(sys.argv[1])
frame = numpy.fromfile("frame.bin", "f4").reshape(1, 84, -1)
(classes,) = onnxruntime.InferenceSession("out.onnx", options).run(["classes"], {"output": frame})
assert classes[0, :3].tolist() == [41, 60, -1], classes
PYTHON

ls "$lib/cmake/boxsieve/boxsieveConfig.cmake" "$lib/pkgconfig/boxsieve.pc" >/dev/null
gcc "$1/embedding/run_program.c" -I"$lib/../include" -L"$lib" -lboxsieve -Wl,-rpath,"$lib"
./a.out program.json frame.bin 84 >found.txt
cat found.txt
test "$(cut -d ' ' -f 2 found.txt | xargs)" = "41 60"
