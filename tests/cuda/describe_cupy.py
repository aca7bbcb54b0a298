"""Run as a script: describes whichever `cupy` it imports, as JSON.

Given dotted names it describes those; given none, every public name it can find.
"""

import inspect
import json
import re
import sys

import cupy

# Python itself decides how these are called, so it is enough that they exist.
OPERATORS = {"__enter__", "__exit__", "__add__", "__int__", "__bool__", "__float__", "__len__", "__iter__"}
OPERATORS |= {"__getitem__", "__setitem__", "__array__"}
PROTOCOLS = OPERATORS | {"__call__", "__dlpack__", "__dlpack_device__"}


def public_names(path, value):
    yield path
    if inspect.ismodule(value):
        members = [name for name, member in vars(value).items() if not inspect.ismodule(member)]
        members = getattr(value, "__all__", members)
    elif inspect.isclass(value) and not issubclass(value, Exception):
        members = dir(value)
    else:
        return
    for name in members:
        if not name.startswith("_") or name in PROTOCOLS:
            yield from public_names(f"{path}.{name}", getattr(value, name))


def parameters(value):
    """Each as `name` or `name=default`, with `*` before the keyword-only ones."""
    # Cython functions keep their signature, with C types, in the docstring's first line.
    written = re.match(r"[\w.]+\((.*)\)( ->.*)?$", (value.__doc__ or "").strip().partition("\n")[0])
    if written:
        listed = re.sub(r"cuda\w+", lambda constant: str(getattr(cupy.cuda.runtime, constant[0])), written[1])
        found = [re.search(r"[\w*]+(=.*)?$", part)[0] for part in listed.split(", ") if part]
    else:
        signature = inspect.signature(value)
        bare = [part.replace(annotation=part.empty) for part in signature.parameters.values()]
        found = str(inspect.Signature(bare))[1:-1].replace("<class 'float'>", "float").split(", ")
    return [part for part in found if part not in ("self", "cls", "/", "")]


def describe(path):
    value, name = cupy, "cupy"
    for name in path.split(".")[1:]:
        if not hasattr(value, name):
            return None
        value = getattr(value, name)
    if isinstance(value, int):
        return {"value": value}
    if not callable(value) or name in OPERATORS:
        return {}
    described = {"parameters": parameters(value)}
    if inspect.isclass(value) and issubclass(value, Exception):
        described["builtin_base"] = next(
            base for base in value.mro() if base.__module__ == "builtins"
        ).__name__
    return described


if __name__ == "__main__":
    json.dump({path: describe(path) for path in sys.argv[1:] or public_names("cupy", cupy)}, sys.stdout)
