"""Three kinds of number, so that each compiled algorithm is written once.

| array                         | one number is                                              |
|-------------------------------|------------------------------------------------------------|
| float64 (systems, n)          | a float                                                    |
| float64 (systems, n, LANES)   | the same entry of LANES draws, in one vector register      |
| complex128 (systems, n)       | real · 2^imag, with imag a multiple of STEP: no underflow  |

Numba compiles a kernel for a kind only when it first meets it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from cluster.compiling import inline

LANES = 4
STEP = 256
_UP, _DOWN = 2.0**STEP, 2.0**-STEP
_LARGE, _SMALL = 2.0 ** (STEP // 2), 2.0 ** -(STEP // 2)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
# A packed structure may lie at any address, whereas a bare vector must be aligned.
_PACKED = ir.LiteralStructType([_VECTOR], packed=True)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _PACKED)


@intrinsic
def numbers(_: Any, array: Any, system: Any) -> Any:
    """A pointer to the numbers of `array[system]`, which must be contiguous."""
    pointer = types.CPointer(_Lanes() if array.ndim == 3 else array.dtype)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(view.strides, 0))
        return cgutils.pointer_add(builder, view.data, offset, context.get_value_type(pointer))

    return pointer(array, types.intp), build


@intrinsic
def zero_of(_: Any, pointer: Any) -> Any:
    """Zero, of the kind that `pointer` points to."""
    kind = pointer.dtype
    return kind(pointer), lambda context, *_: context.get_value_type(kind)(None)


@inline
def _rescaled(mantissa: float, exponent: float) -> complex:
    if abs(mantissa) > _LARGE:
        return complex(mantissa * _DOWN, exponent + STEP)
    if abs(mantissa) < _SMALL:
        return complex(mantissa * _UP, exponent - STEP)
    return complex(mantissa, exponent)


@inline
def _wide_add(a: complex, b: complex) -> complex:
    if a.imag == b.imag:
        return _rescaled(a.real + b.real, a.imag)
    if a.real == 0 or (b.real != 0 and a.imag < b.imag):
        a, b = b, a
    if a.imag - b.imag == STEP:
        return _rescaled(a.real + b.real * _DOWN, a.imag)
    return a


def _wide_subtract(a: complex, b: complex) -> complex:
    return _wide_add(a, complex(-b.real, b.imag))


def _wide_divide(a: complex, b: complex) -> complex:
    return _rescaled(a.real / b.real, a.imag - b.imag)


def _wide_add_product(a: complex, b: complex, c: complex) -> complex:
    return _wide_add(a, _rescaled(b.real * c.real, b.imag + c.imag))


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{LANES}f64" if a.type == _VECTOR else "llvm.fmuladd.f64"
    signature = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [b, c, a])


def _operation(instruction: Callable[..., Any], wide: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and code of an operation: `instruction` on floats and lanes, else `wide`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if kinds[0] == types.complex128:
            return context.compile_internal(builder, wide, signature, values)
        if kinds[0] == types.float64:
            return instruction(builder, *values)
        result = instruction(builder, *(builder.extract_value(value, 0) for value in values))
        return builder.insert_value(_PACKED(None), result, 0)

    return kinds[0](*kinds), build


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _operation(ir.IRBuilder.fadd, _wide_add.py_func, a, b)  # type: ignore[attr-defined]


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    return _operation(ir.IRBuilder.fsub, _wide_subtract, a, b)


@intrinsic
def divide(_: Any, a: Any, b: Any) -> Any:
    return _operation(ir.IRBuilder.fdiv, _wide_divide, a, b)


@intrinsic
def add_product(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a + b·c."""
    return _operation(_fused, _wide_add_product, a, b, c)
