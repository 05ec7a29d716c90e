"""A strict stand-in for CuPy, made of NumPy. `install()` puts it in CuPy's place if there is no GPU.

It refuses to mix host and device arrays, and any function, method or keyword that the real CuPy lacks.
New memory is filled with NaN, and an allocation of more than `largest` bytes runs out of memory.
It counts `waits`, the calls that would wait for a GPU; `uploads`, the copies to it; and `launches`, the calls
of cuBLAS and of CuPy's own kernels. A call that makes a new array, or writes to one, counts as one launch.
"""

import ctypes
import functools
import inspect
import math
import operator
import re
import sys
import types

import cupy as real
import ml_dtypes
import numpy as np

import emulator

waits = uploads = launches = 0
largest = math.inf
WAITING = {"item", "tolist", "nonzero", "flatnonzero", "argwhere", "unique", "bincount"}
CONVERTING = {"array", "asarray", "asanyarray"}  # only these take a host array


def wait():
    global waits
    waits += 1


def launch():
    global launches
    launches += 1


class ndarray:
    __array_ufunc__ = None
    __hash__ = None
    base = None  # as in CuPy, a view keeps alive the array that it was taken from

    def __init__(self, shape, dtype, memptr):
        """An array on memory that is already there."""
        assert math.prod(shape) * np.dtype(dtype).itemsize <= memptr.room
        self._values = np.ndarray(shape, dtype, memptr.memory, memptr.ptr - memptr.memory.ctypes.data)

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array is not converted to NumPy unasked: use .get()")

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        original, value = getattr(real.ndarray, name), getattr(self._values, name)
        return strict(name, value, original, self) if callable(value) else result_of(value, self)

    @property
    def data(self):
        return MemoryPointer(self._values)

    def get(self):
        wait()
        return self._values.copy()

    def __getitem__(self, key):
        return result_of(self._values[index(key)], self)

    def __setitem__(self, key, value):
        launch()
        self._values[index(key)] = unwrap(value)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return map(wrap, self._values)

    def __repr__(self):
        return repr(self.get())


class MemoryPointer:
    def __init__(self, values):
        self.ptr = values.ctypes.data
        self.memory = values.base if isinstance(values.base, np.ndarray) else values

    @property
    def room(self):
        return self.memory.ctypes.data + self.memory.nbytes - self.ptr


def add_operators():
    def method(name):
        def call(*arrays):
            values = getattr(np.ndarray, name)(*unwrap(arrays))
            result = result_of(values, None)
            return arrays[0] if values is arrays[0]._values else result  # as `+=` does

        return call

    for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
        for form in (f"__{name}__", f"__r{name}__", f"__i{name}__"):
            setattr(ndarray, form, method(form))
    for name in "lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert":
        setattr(ndarray, f"__{name}__", method(f"__{name}__"))
    for kind in bool, int, float:
        setattr(ndarray, f"__{kind.__name__}__", lambda self, kind=kind: kind(self.get()))


def wrap(x):
    if not isinstance(x, np.ndarray | np.generic):  # CuPy has no scalars, only arrays without axes
        return type(x)(map(wrap, x)) if type(x) in (list, tuple) else x
    if x.dtype == np.longdouble or x.dtype.kind in "OSU":
        raise ValueError(f"Unsupported dtype {x.dtype}")
    if x.nbytes > largest:
        raise real.cuda.memory.OutOfMemoryError(x.nbytes, 0)
    array = object.__new__(ndarray)
    array._values = np.asarray(x)
    return array


def result_of(values, source):
    """A view of the source is free. Any other array took a launch."""
    result = wrap(values)
    if isinstance(result, ndarray):
        if isinstance(source, ndarray) and np.may_share_memory(result._values, source._values):
            result.base = source if source.base is None else source.base
        else:
            launch()
    return result


def unwrap(x, host_too=False):
    if isinstance(x, np.ndarray) and not host_too:
        raise TypeError("a host array was mixed with device arrays")
    if type(x) in (list, tuple):
        return type(x)(unwrap(item, host_too) for item in x)
    return x._values if isinstance(x, ndarray) else x


def index(key):
    """CuPy uploads a host index itself. For a mask it waits, to learn the size of the result."""
    key = unwrap(key, host_too=True)
    if any(getattr(part, "dtype", None) == np.bool_ for part in (key if type(key) is tuple else [key])):
        wait()
    return key


@functools.cache
def keywords(original):
    if isinstance(original, real.ufunc):
        return {"out", "dtype", "casting"}
    try:
        return set(inspect.signature(original).parameters)
    except (TypeError, ValueError):  # compiled, with its signature as the first line of its docstring
        return set(re.findall(r"\w+", (original.__doc__ or "").strip().partition("\n")[0]))


def strict(name, function, original, owner=None):
    def call(*args, **kwargs):
        global uploads
        if unknown := kwargs and set(kwargs) - keywords(original):
            raise TypeError(f"CuPy's {name} has no keyword {unknown}")
        if name in WAITING:
            wait()
        given, args = args, unwrap(args, name in CONVERTING)
        result = function(*args, **{key: unwrap(value) for key, value in kwargs.items()})
        if name in ("empty", "empty_like"):
            ctypes.memset(result.ctypes.data, 0xFF, result.nbytes)
            return wrap(result)
        if name in CONVERTING and not isinstance(given[0], ndarray):
            uploads += 1
            return wrap(result.copy())
        source = given[0] if owner is None and given else owner
        return (
            source if isinstance(source, ndarray) and result is source._values else result_of(result, source)
        )

    if name == "add":
        call.at = add_at
    return call


def add_at(x, key, values):
    if x.dtype == ml_dtypes.bfloat16:
        raise TypeError("CuPy's add.at does not take bfloat16")
    launch()
    np.add.at(x._values, index(key), unwrap(values))


class Module(types.ModuleType):
    """What both `original`, of CuPy, and `reference`, of NumPy, have."""

    def __init__(self, original, reference, **extras):
        super().__init__(original.__name__)
        vars(self).update(extras, _original=original, _reference=reference, __spec__=original.__spec__)

    def __getattr__(self, name):
        if name.startswith("_") and not name.endswith("_"):  # the real CuPy looks up its own private parts
            return getattr(self._original, name)
        original, value = getattr(self._original, name), getattr(self._reference, name)
        if isinstance(value, types.ModuleType):
            value = Module(original, value)
        elif callable(value) and not isinstance(value, type):
            value = strict(name, value, original)
        setattr(self, name, value)
        return value


def gemm_ex(
    handle, flip_a, flip_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, *how
):
    """cublasGemmEx: c (m, n) = alpha a b + beta c, with each matrix stored column after column."""

    def matrix(address, kind, rows, columns, stride=None, flip=False):
        rows, columns = (columns, rows) if flip else (rows, columns)
        dtype = np.dtype({0: np.float32, 14: ml_dtypes.bfloat16}[kind])
        assert stride >= max(rows, 1)
        memory = (ctypes.c_char * (stride * columns * dtype.itemsize)).from_address(operator.index(address))
        values = np.frombuffer(memory, dtype).reshape(columns, stride)[:, :rows]
        return values if flip else values.T

    launch()
    assert how == (68, -1), "float32 sums without TF32, by the default algorithm"
    assert a_type == b_type and c_type in (a_type, 0), "cuBLAS has no such mixture of types"
    left, right = matrix(a, a_type, m, k, lda, flip_a), matrix(b, b_type, k, n, ldb, flip_b)
    out, (alpha, beta) = (
        matrix(c, c_type, m, n, ldc),
        (ctypes.c_float.from_address(x).value for x in (alpha, beta)),
    )
    product = alpha * (left.astype(np.float32) @ right.astype(np.float32))
    out[...] = product + beta * out.astype(np.float32) if beta else product


def erf(x):
    return wrap(np.vectorize(math.erf, otypes=[np.float64])(x._values).astype(x.dtype))


def has_gpu():
    try:
        return real.cuda.runtime.getDeviceCount() > 0
    except RuntimeError:
        return False


def install():
    """True if the stand-in is in place, and False if there is a GPU."""
    if sys.modules["cupy"] is real and not has_gpu():
        space = types.SimpleNamespace
        cuda = space(
            runtime=space(getDeviceCount=lambda: 1, getDevice=lambda: 0, deviceSynchronize=wait),
            device=space(get_cublas_handle=lambda: 0),
            cublas=space(gemmEx=gemm_ex),
            memory=space(OutOfMemoryError=real.cuda.memory.OutOfMemoryError),
            Device=lambda: space(compute_capability="80", attributes=ATTRIBUTES, synchronize=wait),
        )
        extras = {"RawModule": emulator.RawModule, "RawKernel": emulator.RawKernel, "asnumpy": ndarray.get}
        extras["__version__"] = real.__version__
        sys.modules["cupy"] = Module(real, np, ndarray=ndarray, cuda=cuda, **extras)
        sys.modules["cupyx.scipy.special"] = space(erf=erf)
    return sys.modules["cupy"] is not real


ATTRIBUTES = {"MultiProcessorCount": 4, "MaxSharedMemoryPerBlockOptin": 163 << 10}
add_operators()
