"""How this project compiles with Numba.

Numba's cache notices a change only in a kernel's own file. Here the key covers all of our source.
"""

import functools
import inspect
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload_method

from cluster.fingerprints import fingerprint
from cluster.kernel_cache import KernelCache

# IEEE division, with no test for zero on each operation.
OPTIONS = {"error_model": "numpy"}
# Without its runtime Numba counts no references, which otherwise dominates tight loops.
NO_ALLOCATION = OPTIONS | {"_nrt": False}
# For large arguments, an entry point from Python takes longer to compile than the function.
_UNWRAPPED = NO_ALLOCATION | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def for_kernel(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Contiguous and writable. Numba compiles again for any other, such as Ray's read-only ones."""
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.writeable else array.copy()


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    # The cache, and the linker, know a kernel by its qualified name.
    function.__qualname__ += "_" + fingerprint(Path(inspect.getfile(function)).parent)
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    return KernelCache.attach(dispatcher, function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point from Python: compiled on first use, cached on disk, free of the GIL."""
    return _cached(function, OPTIONS)


def tight_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `kernel` that neither allocates nor returns arrays, and so counts no references."""
    return _cached(function, NO_ALLOCATION)


@functools.cache
def specialised(compiled: Any, kind: type) -> Callable[..., Any]:
    """A kernel for arguments of this class, which is defined outside the kernel's folder.

    It is cached under the class's module, as the classes of two models may have one name.
    """
    original = compiled.py_func
    code = original.__code__.replace(co_filename=inspect.getfile(kind))
    copy = types.FunctionType(code, original.__globals__, original.__name__)
    copy.__qualname__ = f"{original.__qualname__}_{kind.__module__}_{kind.__name__}"
    return _cached(copy, OPTIONS if compiled.targetoptions.get("_nrt", True) else NO_ALLOCATION)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that allocates nothing, and that LLVM folds into its compiled callers."""
    return numba.njit(forceinline=True, no_cfunc_wrapper=True, **NO_ALLOCATION)(function)


def hot(function: Callable[..., Any]) -> Callable[..., Any]:
    """An `inline` helper that Python cannot call, and that is quicker to compile."""
    return numba.njit(forceinline=True, **_UNWRAPPED)(function)


def cold(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that Python cannot call, and that stays out of its callers' loops."""
    # Left unsaid, `forceinline` would be inherited from the caller.
    return numba.njit(forceinline=False, **_UNWRAPPED)(function)


@intrinsic
def likely(context: Any, condition: Any) -> Any:
    """The condition, marked as nearly always true, so that the other branch costs no registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit = ir.IntType(1)
        kind = ir.FunctionType(bit, [bit, bit])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(function, [arguments[0], bit(1)])

    return numba.types.boolean(numba.types.boolean), generate


@intrinsic
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """Ask for `array[index]` to be brought into the cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        reading, keep_close, is_data = word(0), word(3), word(1)
        builder.call(function, [address, reading, keep_close, is_data])

    return numba.types.void(array, index), generate


def _compile_as_method(declared: Callable[..., Any]) -> None:
    @functools.wraps(declared)  # Numba reads the signature.
    def choose(self: Any, *arguments: Any) -> Callable[..., Any]:
        return getattr(self.instance_class, declared.__name__, declared)

    options = NO_ALLOCATION | {"forceinline": True}
    # On the wider class, so that Numba always tries a named tuple's own fields first.
    overload_method(numba.types.BaseTuple, declared.__name__, jit_options=options, strict=False)(
        choose
    )


def compiled_protocol[Class: type](protocol: Class) -> Class:
    """Let compiled code call this protocol's methods on any named tuple."""
    for name, member in vars(protocol).items():
        if callable(member) and not name.startswith("_"):
            _compile_as_method(member)
    return protocol
