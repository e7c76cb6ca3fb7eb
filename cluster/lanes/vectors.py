"""A vector of `WIDTH` numbers for Numba, with Python's operators. A scalar stands for every lane.

LLVM splits it into whatever registers the processor has. The width is fixed and every operation is
rounded as written, so the results are the same on all of them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
Vector = Any

_INDEX = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, WIDTH))


_FLOATS, _MASK = VectorType(types.float64), VectorType(types.boolean)


def _joined(context: Any, builder: Any, kind: VectorType, lanes: list[Any]) -> Any:
    vector = ir.Constant(context.get_value_type(kind), None)
    for number, lane in enumerate(lanes):
        vector = builder.insert_element(vector, lane, _INDEX(number))
    return vector


def _operands(context: Any, builder: Any, kind: VectorType, kinds: Any, values: Any) -> list[Any]:
    return [
        value
        if isinstance(own, VectorType)
        else _joined(
            context, builder, kind, [context.cast(builder, value, own, kind.dtype)] * WIDTH
        )
        for own, value in zip(kinds, values, strict=True)
    ]


def _common(*kinds: Any) -> VectorType | None:
    vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
    are_numbers = all(isinstance(kind, VectorType | types.Number) for kind in kinds)
    return vectors.pop() if len(vectors) == 1 and are_numbers else None


def _binary(function: Any, emit: Callable[..., Any], result: VectorType | None = None) -> None:
    @type_callable(function)
    def typed(context: Any) -> Any:
        return lambda left, right: (kind := _common(left, right)) and (result or kind)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind: Any = _common(*signature.args)
        is_float = isinstance(kind.dtype, types.Float)
        return emit(builder, is_float, *_operands(context, builder, kind, signature.args, values))

    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *kinds)(build)


def _instruction(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return lambda builder, is_float, *sides: getattr(
        builder, for_floats if is_float else for_integers
    )(*sides)


def _comparison(symbol: str) -> Callable[..., Any]:
    """Of floats. As in Python, NaN differs from everything."""
    name = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    return lambda builder, is_float, *sides: getattr(builder, name)(symbol, *sides)


for _name, _emit in {
    "add": _instruction("fadd", "add"),
    "sub": _instruction("fsub", "sub"),
    "mul": _instruction("fmul", "mul"),
    "truediv": _instruction("fdiv", ""),
    "and": _instruction("", "and_"),
    "or": _instruction("", "or_"),
    "xor": _instruction("", "xor"),
    "lshift": _instruction("", "shl"),
    "rshift": _instruction("", "lshr"),
}.items():
    _binary(getattr(operator, f"__{_name}__"), _emit)
    _binary(getattr(operator, f"__i{_name}__"), _emit)
for _name, _symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():  # noqa: C408
    _binary(getattr(operator, _name), _comparison(_symbol), _MASK)
for _function, _name in (operator.neg, "fneg"), (operator.invert, "not_"):
    type_callable(_function)(lambda context: lambda kind: _common(kind))
    lower_builtin(_function, VectorType)(
        lambda context, builder, signature, values, name=_name: getattr(builder, name)(*values)
    )


def _call(builder: Any, name: str, kind: VectorType, values: list[Any]) -> Any:
    signature = ir.FunctionType(values[0].type, [value.type for value in values])
    name = f"llvm.{name}.v{WIDTH}f{kind.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _unary(name: str) -> Any:
    def typed(_: Any, x: Any) -> Any:
        return x(x), lambda context, builder, signature, values: _call(builder, name, x, values)

    typed.__name__ = name
    return intrinsic(typed)


sqrt, fabs, floor, ceil = map(_unary, ("sqrt", "fabs", "floor", "ceil"))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, rounded once."""
    kind: Any = _common(a, b, c)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "fma", kind, _operands(context, builder, kind, (a, b, c), values))

    return kind(a, b, c), build


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    kind = _common(chosen, other) or _FLOATS

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = _operands(context, builder, kind, (chosen, other), values[1:])
        return builder.select(values[0], *sides)

    return kind(mask, chosen, other), build


@intrinsic
def filled(_: Any, value: Any) -> Any:
    """A vector of float64, with this in every lane."""
    return _FLOATS(value), lambda context, builder, signature, values: _operands(
        context, builder, _FLOATS, [value], values
    )[0]


@intrinsic
def opaque(_: Any, x: Any) -> Any:
    """The same scalar, which LLVM no longer knows.

    Numba's code fetches a known constant by three instructions at each use. This it keeps at hand.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(x.bitwidth)
        blank = ir.InlineAsm(ir.FunctionType(word, [word]), "", "=r,0")
        hidden = builder.call(
            blank, [builder.bitcast(values[0], word)], attrs=["readnone", "nounwind"]
        )
        return builder.bitcast(hidden, values[0].type)

    return x(x), build


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], word), word(0))

    return types.boolean(mask), build


@intrinsic
def converted(_: Any, x: Any, dtype: Any) -> Any:
    """As another type of number. Integers count as signed, and are only ever shortened."""
    kind = VectorType(dtype.instance_type)
    is_float = isinstance(kind.dtype, types.Float)
    name = "fpext" if isinstance(x.dtype, types.Float) else "sitofp" if is_float else "trunc"
    return kind(x, dtype), lambda context, builder, signature, values: getattr(builder, name)(
        values[0], context.get_value_type(kind)
    )


@intrinsic
def viewed(_: Any, x: Any, dtype: Any) -> Any:
    """The same bits, as another type of the same size."""
    kind = VectorType(dtype.instance_type)
    return kind(x, dtype), lambda context, builder, signature, values: builder.bitcast(
        values[0], context.get_value_type(kind)
    )


@intrinsic
def by_lane(typing: Any, function: Any, arguments: Any) -> Any:
    """A scalar function of float64, of each lane in turn of a tuple of vectors."""
    scalar = typing.resolve_function_type(function, (types.float64,) * len(arguments), {})

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        call, vectors = (
            context.get_function(function, scalar),
            cgutils.unpack_tuple(builder, values[1]),
        )
        lanes = ([builder.extract_element(one, _INDEX(k)) for one in vectors] for k in range(WIDTH))
        return _joined(context, builder, _FLOATS, [call(builder, lane) for lane in lanes])

    return _FLOATS(function, arguments), build


def _places(context: Any, builder: Any, array: Any, values: Any) -> list[Any]:
    view, (first, column) = context.make_array(array)(context, builder, values[0]), values[1:3]
    stride = cgutils.unpack_tuple(builder, view.shape)[1] if array.ndim > 1 else first.type(1)
    start = builder.gep(view.data, [builder.add(builder.mul(first, stride), column)])
    return [builder.gep(start, [builder.mul(stride, first.type(k))]) for k in range(WIDTH)]


@intrinsic
def column_of(_: Any, matrix: Any, first: Any, column: Any) -> Any:
    """`matrix[first:first + WIDTH, column]`, unchecked. It is contiguous, and may be one column."""
    kind = VectorType(matrix.dtype)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = [builder.load(place) for place in _places(context, builder, matrix, values)]
        return _joined(context, builder, kind, lanes)

    return kind(matrix, types.intp, types.intp), build


@intrinsic
def set_column(_: Any, matrix: Any, first: Any, column: Any, vector: Any) -> Any:
    """The reverse of `column_of`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for lane, place in enumerate(_places(context, builder, matrix, values)):
            builder.store(builder.extract_element(values[3], _INDEX(lane)), place)

    return types.void(matrix, types.intp, types.intp, vector), build


@intrinsic
def on_stack(_: Any, record: Any) -> Any:
    """Room for as many vectors as the `size` of this named tuple's class, until the caller ends.

    Unlike an array's, they can be kept in registers.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = record.instance_class.size
        return cgutils.alloca_once(builder, context.get_value_type(_FLOATS), size=size)

    return types.CPointer(_FLOATS)(record), build


@intrinsic
def numbers(_: Any, vectors: Any) -> Any:
    """The same room, lane by lane: vector k begins at k `WIDTH`."""
    kind = types.CPointer(types.float64)
    return kind(vectors), lambda context, builder, signature, values: builder.bitcast(
        values[0], context.get_value_type(kind)
    )
