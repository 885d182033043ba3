"""Four vector operations that numba does not find by itself, in LLVM IR that suits any processor.

None of them checks its bounds.
"""

from typing import Any

import numba.extending
from llvmlite import ir
from numba import types

WORDS = 8  # the 64-bit words that `look_up` takes at once

kernel = numba.njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
intrinsic: Any = numba.extending.intrinsic  # callers do not pass the first argument


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, start: Any, lanes: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    pointer = builder.bitcast(builder.gep(data, [start]), vector.as_pointer())
    return pointer, builder.load(pointer, align=1)


def _repeated(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
    return builder.shuffle_vector(first, first, zeros)


@intrinsic
def add_where(_: Any, array: Any, start: Any, mask: Any, value: Any) -> Any:
    """`array[start + i] += value` for each bit `i` that is set in `mask`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer, old = _vector_at(context, builder, array, args[0], args[1], mask.bitwidth)
        chosen = builder.bitcast(args[2], ir.VectorType(ir.IntType(1), mask.bitwidth))
        new = builder.add(old, _repeated(builder, args[3], mask.bitwidth))
        builder.store(builder.select(chosen, new, old), pointer, align=1)

    return types.void(array, types.intp, mask, array.dtype), generate


@intrinsic
def nonzero_mask(_: Any, array: Any, start: Any) -> Any:
    """A bit for each of 64 elements, set where the element is not zero."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        _, values = _vector_at(context, builder, array, args[0], args[1], 64)
        differs = builder.icmp_signed("!=", values, ir.Constant(values.type, None))
        return builder.bitcast(differs, ir.IntType(64))

    return types.uint64(array, types.intp), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.uint64), generate


@intrinsic
def look_up(_: Any, words: Any, target: Any, sources: Any, step: Any, entries: Any) -> Any:
    """A six-input table on 512 rows. `target` and `sources` are places in `words`, less `step`.

    Each of the 64 `entries` is a word of all zeros or all ones.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        def at(start: Any) -> Any:
            return _vector_at(context, builder, words, args[0], builder.add(start, args[3]), WORDS)

        inputs = [at(builder.extract_value(args[2], slot))[1] for slot in range(6)]
        data = context.make_array(entries)(context, builder, args[4]).data

        def choose(first: int, slot: int) -> Any:
            if slot < 0:
                entry = builder.load(builder.gep(data, [ir.IntType(64)(first)]))
                return _repeated(builder, entry, WORDS)
            low, high = choose(first, slot - 1), choose(first + (1 << slot), slot - 1)
            return builder.xor(low, builder.and_(inputs[slot], builder.xor(low, high)))

        builder.store(choose(0, 5), at(args[1])[0], align=1)

    return types.void(words, types.intp, sources, types.intp, entries), generate
