"""Prints what the installed release makes of each key of c1254ea/server.toml."""

import json
import shutil
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from boxsieve_server.config.settings import load_settings
from tests.onnx_files import write_export

FOLDER = Path(__file__).parent / "c1254ea"
METADATA = {"task": "detect", "names": "{0: 'cat', 1: 'dog'}", "imgsz": "[640, 640]", "author": "Ultralytics"}


def loaded():
    with TemporaryDirectory() as temporary:
        folder = shutil.copytree(FOLDER, Path(temporary, "config"))
        write_export(folder, [(1, 6, 8400)], METADATA)
        settings, models = load_settings(["--config", str(folder / "server.toml")])
    stated = tomllib.loads((FOLDER / "server.toml").read_text("utf-8"))
    values = {key: getattr(settings, key) for key in stated if key != "models"}
    for name, table in stated["models"].items():
        model, head = models[name], table["head"] if isinstance(table["head"], dict) else ()
        head_keys = [key for key in ("layout", "class_names", *head) if key != "file"]
        values |= {f"{name}.head.{key}": getattr(model.head, key) for key in head_keys}
        values |= {f"{name}.options.{key}": getattr(model.options, key) for key in table.get("options", ())}
        values |= {f"{name}.inputs.{key}": vars(model.inputs[key]) for key in table.get("inputs", ())}
    return json.loads(json.dumps(values, default=str))


if __name__ == "__main__":
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in loaded().items())
    print("{", ",\n".join(lines), "}", sep="\n")
