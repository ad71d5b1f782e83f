"""Vector instructions that Numba has no words for. LLVM lowers them to whatever the processor has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

PATTERNS_AT_ONCE, SLOTS_AT_ONCE, LANES = 32, 16, 64
_BIT, _SHORT, _INT, _LONG = (ir.IntType(bits) for bits in (1, 16, 32, 64))


class _Vectors:
    """Loads and stores a run of an array argument's elements, counted as if it were flat."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any, element: Any, count: int) -> None:
        self._context, self._builder, self._types, self._arguments = context, builder, signature.args, arguments
        self.type = ir.VectorType(element, count)
        self.zeros = ir.Constant(self.type, None)

    def load(self, array: int, at: Any) -> Any:
        return self._builder.load(self._address(array, at), typ=self.type, align=1)

    def store(self, values: Any, array: int, at: Any) -> None:
        self._builder.store(values, self._address(array, at), align=1)

    def repeated(self, value: Any) -> Any:
        first = self._builder.insert_element(self.zeros, value, _INT(0))
        return self._builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, self.type.count), None))

    def where(self, bits: Any, values: Any) -> Any:
        own = self._builder.trunc(bits, ir.IntType(self.type.count)) if self.type.count < 64 else bits
        return self._builder.select(
            self._builder.bitcast(own, ir.VectorType(_BIT, self.type.count)), values, self.zeros
        )

    def bits(self, truths: Any) -> Any:
        return self._builder.zext(self._builder.bitcast(truths, ir.IntType(self.type.count)), _LONG)

    def _address(self, array: int, at: Any) -> Any:
        data = self._context.make_array(self._types[array])(self._context, self._builder, self._arguments[array]).data
        return self._builder.bitcast(self._builder.gep(data, [at]), self.type.as_pointer())


@intrinsic
def count_bits(_typing: Any, _bits: Any) -> Any:
    return types.int64(types.uint64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(_typing: Any, _bits: Any) -> Any:
    return types.int64(types.uint64), lambda _context, builder, _signature, arguments: builder.cttz(
        arguments[0], _BIT(1)
    )


@intrinsic
def disjoint(_typing: Any, patterns: Any, _at: Any, _pattern: Any) -> Any:
    """Return a bit for each of the next 32 patterns that shares no bit with this one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _Vectors(context, builder, signature, arguments, _INT, PATTERNS_AT_ONCE)
        shared = builder.and_(vectors.load(0, arguments[1]), vectors.repeated(arguments[2]))
        return vectors.bits(builder.icmp_unsigned("==", shared, vectors.zeros))

    return types.uint64(patterns, types.intp, types.uint32), generate


@intrinsic
def add_where(_typing: Any, sums: Any, _at: Any, _bits: Any, _amount: Any) -> Any:
    """Add the amount to those of the next 16 sums whose bits are set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors = _Vectors(context, builder, signature, arguments, ir.DoubleType(), SLOTS_AT_ONCE)
        added = vectors.where(arguments[2], vectors.repeated(arguments[3]))
        vectors.store(builder.fadd(vectors.load(0, arguments[1]), added), 0, arguments[1])

    return types.void(sums, types.intp, types.uint64, types.float64), generate


@intrinsic
def reached(_typing: Any, spans: Any, _at: Any) -> Any:
    """At `at` are 64 starts and then 64 ends. Return a bit for each span that is not empty."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _Vectors(context, builder, signature, arguments, _SHORT, LANES)
        starts, ends = (vectors.load(0, builder.add(arguments[1], _LONG(gap))) for gap in (0, LANES))
        return vectors.bits(builder.icmp_unsigned("<", starts, ends))

    return types.uint64(spans, types.intp), generate


@intrinsic
def cut_spans(
    _typing: Any, spans: Any, _at: Any, _later: Any, _earlier: Any, cuts: Any, _cuts_at: Any, _bits: Any
) -> Any:
    """Cut 64 spans in two, at `cuts` where their bits are set and otherwise at 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors = _Vectors(context, builder, signature, arguments, _SHORT, LANES)
        whole, later, earlier = ([at, builder.add(at, _LONG(LANES))] for at in arguments[1:4])
        starts, ends = (vectors.load(0, at) for at in whole)
        cut = vectors.where(arguments[6], vectors.load(4, arguments[5]))
        vectors.store(builder.select(builder.icmp_unsigned(">", starts, cut), starts, cut), 0, later[0])
        vectors.store(ends, 0, later[1])
        vectors.store(starts, 0, earlier[0])
        vectors.store(builder.select(builder.icmp_unsigned("<", ends, cut), ends, cut), 0, earlier[1])

    return types.void(spans, types.intp, types.intp, types.intp, cuts, types.intp, types.uint64), generate
