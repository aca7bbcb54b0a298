"""Reading and writing by address, whatever the storage type. CUDA twin: storage.cuh.

These are LLVM instructions rather than Numba code, because Numba has no float16 and no vector types.
With addresses for arguments, one compiled function serves every dtype and stride.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from boxsieve.cpu.jit import Float, Record, inlined, step
from boxsieve.planning.job import Job, Storage

LANES, WORD = 16, 64

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_JOB = numba.from_dtype(np.dtype(Job))
_STORED_AS = {
    Storage.FLOAT32: FLOAT,
    Storage.FLOAT16: ir.HalfType(),
    Storage.BFLOAT16: ir.IntType(16),
    Storage.FLOAT64: ir.DoubleType(),
    Storage.INT8: ir.IntType(8),
    Storage.UINT8: ir.IntType(8),
}

Emit = Callable[..., Any]


def instructions(signature: Any) -> Callable[[Emit], Any]:
    """Turn emit(builder, *operands) into a function that compiled code can call."""

    def declare(emit: Emit) -> Any:
        packed = signature.return_type(types.StarArgTuple(signature.args))

        def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
            values = [builder.extract_value(operands[0], k) for k in range(len(signature.args))]
            result = emit(builder, *values)
            return context.get_dummy_value() if result is None else result

        def resolve(typing_context: Any, *arguments: Any) -> Any:
            return packed, generate

        resolve.__name__ = emit.__name__
        return intrinsic(resolve)

    return declare


def read_as(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, lanes)(None))


def lane_mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), INT64)


def _widen(builder: Any, stored: Any, storage: Storage, zero_point: Any, scale: Any) -> Any:
    lanes = stored.type.count
    floats = ir.VectorType(FLOAT, lanes)
    if storage == Storage.FLOAT32:
        return stored
    if storage == Storage.FLOAT16:
        return builder.fpext(stored, floats)
    if storage == Storage.FLOAT64:
        return builder.fptrunc(stored, floats)
    if storage == Storage.BFLOAT16:
        bits = builder.zext(stored, ir.VectorType(INT32, lanes))
        return builder.bitcast(builder.shl(bits, splat(builder, INT32(16), lanes)), floats)
    whole = (builder.sitofp if storage == Storage.INT8 else builder.uitofp)(stored, floats)
    return builder.fmul(builder.fsub(whole, splat(builder, zero_point, lanes)), splat(builder, scale, lanes))


def _load_floats(builder: Any, address: Any, storage: Any, zero_point: Any, scale: Any, lanes: int) -> Any:
    """`lanes` adjacent elements as float32."""
    blocks = {kind: builder.append_basic_block() for kind in _STORED_AS}
    choice = builder.switch(storage, blocks[Storage.FLOAT32])
    done = builder.append_basic_block()
    with builder.goto_block(done):
        values = builder.phi(ir.VectorType(FLOAT, lanes))
    for kind, block in blocks.items():
        choice.add_case(INT32(int(kind)), block)
        builder.position_at_end(block)
        stored = read_as(builder, address, ir.VectorType(_STORED_AS[kind], lanes))
        values.add_incoming(_widen(builder, stored, kind, zero_point, scale), block)
        builder.branch(done)
    choice.set_weights([1, 1000, *[1] * (len(blocks) - 1)])  # The default, then float32 and the others.
    builder.position_at_end(done)
    return values


_SOURCE = (types.int64, types.int32, types.float32, types.float32)


@instructions(types.float32(*_SOURCE))
def _load_one(builder: Any, *source: Any) -> Any:
    return builder.extract_element(_load_floats(builder, *source, lanes=1), INT32(0))  # type: ignore[misc]


def _screen(lanes: int) -> Any:
    def screen(
        builder: Any, address: Any, storage: Any, zero: Any, scale: Any, factor: Any, bound: Any
    ) -> Any:
        """Bit k: the k-th element from `address`, times `factor`, is above `bound` or is NaN."""
        values = _load_floats(builder, address, storage, zero, scale, lanes)
        values = builder.fmul(values, splat(builder, factor, lanes))
        return lane_mask(builder, builder.fcmp_unordered(">", values, splat(builder, bound, lanes)))

    return instructions(types.int64(*_SOURCE, types.float32, types.float32))(screen)


screen_lanes, screen_word = _screen(LANES), _screen(WORD)


@instructions(types.void(types.int64))
def prefetch(builder: Any, address: Any) -> None:
    """Any address will do: a prefetch never faults."""
    pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, INT32, INT32, INT32])
    builder.call(
        builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind),
        [pointer, INT32(0), INT32(3), INT32(1)],
    )


def _reader(kind: Any, stored_as: Any) -> Any:
    return instructions(kind(types.int64))(lambda builder, address: read_as(builder, address, stored_as))


def _writer(kind: Any) -> Any:
    def write(builder: Any, address: Any, value: Any) -> None:
        builder.store(value, builder.inttoptr(address, value.type.as_pointer()))

    return instructions(types.void(types.int64, kind))(write)


read_float = _reader(types.float32, FLOAT)
read_int8, read_uint8 = _reader(types.int8, ir.IntType(8)), _reader(types.uint8, ir.IntType(8))
read_int16 = _reader(types.int16, ir.IntType(16))
read_int32, read_int64 = _reader(types.int32, INT32), _reader(types.int64, INT64)
write_float, write_byte = _writer(types.float32), _writer(types.uint8)
write_int32, write_int64 = _writer(types.int32), _writer(types.int64)

float_bits = instructions(types.int32(types.float32))(lambda builder, value: builder.bitcast(value, INT32))
bits_float = instructions(types.float32(types.int32))(lambda builder, bits: builder.bitcast(bits, FLOAT))
double_bits = instructions(types.int64(types.float64))(lambda builder, value: builder.bitcast(value, INT64))
bits_double = instructions(types.float64(types.int64))(
    lambda builder, bits: builder.bitcast(bits, ir.DoubleType())
)
lowest_bit = instructions(types.int64(types.int64))(
    lambda builder, bits: builder.cttz(bits, ir.IntType(1)(0))
)
bit_length = instructions(types.int64(types.int64))(
    lambda builder, bits: builder.sub(INT64(64), builder.ctlz(bits, ir.IntType(1)(0)))
)
shift_unsigned = instructions(types.int64(types.int64, types.int64))(
    lambda builder, bits, by: builder.lshr(bits, by)
)
# Numba tells LLVM that its own signed arithmetic never overflows. These may.
wrapping_difference = instructions(types.int64(types.int64, types.int64))(
    lambda builder, left, right: builder.sub(left, right)
)
wrapping_multiply_add = instructions(types.int64(types.int64, types.int64, types.int64))(
    lambda builder, left, right, addend: builder.add(builder.mul(left, right), addend)
)
without_lowest_bit = instructions(types.int64(types.int64))(
    lambda builder, bits: builder.and_(bits, builder.sub(bits, INT64(1)))
)


def _job_at(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return builder.inttoptr(operands[0], context.get_value_type(_JOB))

    return _JOB(types.int64), generate


job_at = intrinsic(_job_at)


@inlined
def keep_alive(array: Any) -> None:
    """Numba frees an array after its last use, and knows nothing of addresses into it."""


@inlined
def element_at(view: Record, image: int, row: int, column: int) -> int:
    address: int = (
        view.address + image * view.image_stride + row * view.row_stride + column * view.column_stride
    )
    return address


@step
def load_any(view: Record, address: int) -> Float:
    return _load_one(address, view.storage, view.zero_point, view.scale)


@inlined
def load(view: Record, address: int) -> Float:
    return read_float(address) if view.storage == Storage.FLOAT32 else load_any(view, address)


@inlined
def load_integer(view: Record, address: int) -> Any:
    if view.storage == Storage.INT64:
        return read_int64(address)
    if view.storage == Storage.INT32:
        return np.int64(read_int32(address))
    if view.storage == Storage.INT16:
        return np.int64(read_int16(address))
    return np.int64(read_int8(address)) if view.storage == Storage.INT8 else np.int64(read_uint8(address))
