"""Saved programs as a fuzzer's input: good ones, changes to them, and a run on tensors that suit each."""

import json
import math
import zlib
from functools import cache
from pathlib import Path

import numpy as np

from boxsieve.basics.arrays import dtype_named
from tests.embedding.calling import Program, Refused

_STORED = Path(__file__).parents[1] / "data" / "programs"
_MOST_ELEMENTS = 20_000
_NUMBERS = (
    0,
    1,
    2,
    3,
    4,
    5,
    -1,
    8,
    255,
    2**16,
    2**31 - 2**16,
    2**31 - 1,
    2**31,
    -(2**31) + 2**16,
    2**63,
    0.5,
    0.999,
    1e-30,
    3e38,
)
_TEXTS = (
    "nan",
    "inf",
    "-inf",
    "images",
    "rows",
    "float16",
    "float64",
    "int8",
    "int32",
    "cxcywhr",
    "probiou",
    "ios",
    "softmax",
    "blend",
)
_OTHERS = (None, True, False, [], {}, [0, 1], [1, -1], "\x00\u00e9")


@cache
def seeds():
    return [path.read_bytes() for path in sorted(_STORED.glob("*.json"))]


def _places(value, path=()):
    """Each container and key in it, with the keys that lead there."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key, (*path, key)
        if isinstance(value[key], dict | list):
            yield from _places(value[key], (*path, key))


def mutated(text, draw):
    """Still JSON, with a value changed, dropped or taken from the same place in another program."""
    try:
        form = json.loads(text)
        holder, key, path = draw.choice(list(_places(form)))
    except (ValueError, TypeError, IndexError, RecursionError):
        return draw.choice(seeds())
    old, how = holder[key], draw.random()
    if how < 0.3:
        theirs = list(_places(json.loads(draw.choice(seeds()))))
        kind = dict if isinstance(holder, dict) else list
        nearby = [
            (each, name) for each, name, at in theirs if at[:-1] == path[:-1] and isinstance(each, kind)
        ]
        for each, name in draw.sample(nearby, min(len(nearby), draw.randint(1, 3))):
            holder[name if kind is dict else key] = each[name]
    elif how < 0.4:
        del holder[key]
    elif how < 0.45 and isinstance(holder, list):
        holder.append(old)
    elif how < 0.75 and isinstance(old, int):
        holder[key] = not old if isinstance(old, bool) else draw.choice([old + 1, old - 1, -old, old * 2])
    else:
        holder[key] = draw.choice(draw.choice([_NUMBERS, _NUMBERS, _TEXTS, _OTHERS]))
    return json.dumps(form).encode()


@cache
def _values():
    random = np.random.default_rng(0)
    probabilities = random.random(2 * _MOST_ELEMENTS) ** 3
    odd = np.where(
        random.random(len(probabilities)) < 0.01, random.choice([np.nan, np.inf, -3e38]), probabilities
    )
    return probabilities, probabilities, probabilities * 12 - 4, odd


def _tensor(saved, sizes, choice):
    """Of just its own size, so that the address sanitizer sees a read past either end."""
    shape = [sizes.get(size, size) for size in saved["shape"]]
    if math.prod(max(size, 1) for size in shape) > _MOST_ELEMENTS:
        shape = [min(size, 3) for size in shape]
    values = _values()[choice % 4][choice % _MOST_ELEMENTS :][: math.prod(shape)].reshape(shape)
    dtype = dtype_named(saved["type"])
    with np.errstate(all="ignore"):
        return np.array(
            values * 120 + 1 if dtype.kind in "iu" else values, dtype, order="CF"[choice % 3 == 0]
        )


def run(text):
    """How far it got: "unread", "unfit" or "ran". Anything else that it does is a fault."""
    try:
        program = Program(text)
    except Refused:
        return "unread"
    form, choice = json.loads(text.partition(b"\0")[0]), zlib.crc32(text)
    sizes = {"images": (1, 2, 1, 0)[choice >> 8 & 3], "rows": (0, 1, 2, 7, 33, 64, 65, 150)[choice >> 10 & 7]}
    inputs = [_tensor(each, sizes, choice + 7 * at) for at, each in enumerate(form["inputs"])]
    image_count = min(sizes.get(form["images"], form["images"]), 4)
    if program.size("extra_count") > 1000:
        return "unfit"
    try:
        found = program.run(inputs, program.room(image_count, min(program.size("max_detections"), 300)))
    except Refused:
        return "unfit"
    assert (found.counts <= found.valid_counts).all()
    return "ran"
