"""The examples, built against the installed library as a user would build them.

`make embedding-check` sets BOXSIEVE_TEST_ONNXRUNTIME to a folder with ONNX Runtime's and DLPack's headers.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import boxsieve.onnx
from tests.embedding.models import passing_on
from tests.real_tensors import load

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES, NATIVE = ROOT / "examples" / "embedding", ROOT / "kernels" / "boxsieve" / "native"
LIBRARY = Path(boxsieve.onnx.library_path())
THEIRS = os.environ.get("BOXSIEVE_TEST_ONNXRUNTIME")
STRICT = ("-Wall", "-Wextra", "-Werror")

needs_their_headers = pytest.mark.skipif(not THEIRS, reason="make embedding-check runs it")


@pytest.fixture
def frame(tmp_path):
    output = load("yolov8n_640")["output"][1:2]
    output.tofile(tmp_path / "frame.bin")
    return output


def build_examples(folder, *prefixes):
    cmake = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
    path = ";".join(map(str, (LIBRARY.parents[1], *prefixes)))
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(STRICT)}" for language in ("C", "CXX")]
    # conda-forge's ONNX Runtime needs the newer libstdc++ that lies beside it.
    flags.append(
        f"-DCMAKE_EXE_LINKER_FLAGS={' '.join(f'-L{each}/lib -Wl,-rpath,{each}/lib' for each in prefixes)}"
    )
    subprocess.run([cmake, "-S", EXAMPLES, "-B", folder, f"-DCMAKE_PREFIX_PATH={path}", *flags], check=True)
    subprocess.run([cmake, "--build", folder], check=True)


def check_printed(command, folder, frame):
    lines = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    printed = np.float32([re.findall(r"[-\d][\d.e+-]*", line) for line in lines])
    image = boxsieve.postprocess(frame, "yolov8")[0]
    assert len(printed) == 5
    np.testing.assert_array_equal(printed, np.column_stack([image.classes, image.scores, image.boxes]))


def test_the_c_example_builds_with_cmake_and_gives_the_librarys_bits(tmp_path, frame):
    (tmp_path / "program.json").write_text(boxsieve.saved_program(frame[..., :100], "yolov8"))
    build_examples(tmp_path)
    check_printed(["./run_program", "program.json", "frame.bin", "84"], tmp_path, frame)


@needs_their_headers
def test_the_c_example_builds_with_pkg_config_as_c99(tmp_path, frame):
    (tmp_path / "program.json").write_text(boxsieve.saved_program(frame, "yolov8"))
    asked = [f"{THEIRS}/bin/pkg-config", "--cflags", "--libs", "boxsieve"]
    flags = subprocess.check_output(asked, env={"PKG_CONFIG_PATH": LIBRARY.parent / "pkgconfig"}, text=True)
    command = ["gcc", "-std=c99", "-pedantic", *STRICT, EXAMPLES / "run_program.c", *flags.split()]
    subprocess.run([*command, f"-Wl,-rpath,{LIBRARY.parent}"], cwd=tmp_path, check=True)
    check_printed(["./a.out", "program.json", "frame.bin", "84"], tmp_path, frame)


@needs_their_headers
def test_the_cpp_example_runs_an_appended_model(tmp_path, frame):
    onnx.save(boxsieve.onnx.append(passing_on(frame, [1])[0], "yolov8"), tmp_path / "model.onnx")
    build_examples(tmp_path, THEIRS)
    check_printed(["./run_model", "model.onnx", LIBRARY, "frame.bin"], tmp_path, frame)


@needs_their_headers
def test_our_declarations_agree_with_their_headers(tmp_path):
    declared = (NATIVE / "onnxruntime" / "interface.h").read_text()
    members = [
        f"SAME(ort::{struct}, Ort{struct}, {member})"
        for struct, body in re.findall(r"struct (\w+) \{(.*?)\};", declared, re.DOTALL)
        for member in re.findall(r"\(\*([A-Z]\w+)\)", body)
    ]
    assert len(members) > 30
    (tmp_path / "members.h").write_text("\n".join(members))
    headers = next(Path(THEIRS).glob("include/**/onnxruntime_c_api.h")).parent
    folders = [f"-I{each}" for each in (tmp_path, NATIVE, headers, f"{THEIRS}/include")]
    source = Path(__file__).with_name("declarations.cpp")
    subprocess.run(["g++", "-std=c++20", "-fsyntax-only", *folders, source], check=True)


def test_the_library_needs_no_python_and_exports_only_its_interface():
    needed = subprocess.check_output(["readelf", "--dynamic", LIBRARY], text=True)
    assert not re.search(r"NEEDED.*(python|onnx)", needed)
    symbols = subprocess.check_output(["nm", "--dynamic", "--demangle", LIBRARY], text=True)
    assert " Py" not in symbols
    ours = {f"boxsieve_{name}" for name in ("load", "free", "size", "run", "error")}
    assert set(re.findall(r"^\w+ \w (.*)", symbols, re.MULTILINE)) == ours | {
        "RegisterCustomOps",
        "usable_kernels()",
    }
