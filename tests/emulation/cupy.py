"""Stands in for `cupy`. Like the real one, it refuses to mix its arrays with NumPy's or to convert them silently."""

import operator
from types import SimpleNamespace

import numpy as np

from emulation.kernels import RawModule  # noqa: F401

gpu = SimpleNamespace(compute_capability="90", free_bytes=1 << 32, largest_download=0)


def _unwrap(value, index=False):
    if isinstance(value, ndarray):
        return value.host
    if isinstance(value, np.ndarray) and value.ndim and not index:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return type(value)(_unwrap(part, index) for part in value) if type(value) in (list, tuple) else value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    return tuple(map(_wrap, value)) if isinstance(value, tuple) else value


def _on_device(function):
    return lambda *arguments, **options: _wrap(
        function(*_unwrap(arguments), **{k: _unwrap(v) for k, v in options.items()})
    )


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, host):
        self.host = host

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "T"):
            return _wrap(getattr(self.host, name))
        if name in ("all", "any", "astype", "max", "min", "nonzero", "ravel", "reshape", "sum"):
            return _on_device(getattr(self.host, name))
        raise AttributeError(name)

    def __getitem__(self, index):
        return _wrap(self.host[_unwrap(index, index=True)])

    def __setitem__(self, index, value):
        self.host[_unwrap(index, index=True)] = _unwrap(value)

    def get(self):
        gpu.largest_download = max(gpu.largest_download, self.host.size)
        return self.host.copy()


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "or_", "lt", "le", "gt", "ge", "eq", "ne"):
    _apply = _on_device(getattr(operator, _name))
    setattr(ndarray, f"__{_name.strip('_')}__", _apply)
    setattr(ndarray, f"__r{_name.strip('_')}__", lambda self, other, apply=_apply: apply(other, self))
for _name, _function in {"neg": operator.neg, "len": len, "int": int, "bool": bool, "divmod": divmod}.items():
    setattr(ndarray, f"__{_name}__", _on_device(_function))

# Only functions that CuPy has too, with NumPy's meaning.
FUNCTIONS = """arange argsort ascontiguousarray bincount concatenate cumsum full log log1p maximum minimum rint
searchsorted sort sqrt stack take tile unique where zeros"""
globals().update({name: _on_device(getattr(np, name)) for name in FUNCTIONS.split()})


def asarray(array, dtype=None):
    return array if isinstance(array, ndarray) else ndarray(np.array(array, dtype))


def empty(shape, dtype):
    array = np.empty(shape, dtype)
    if array.nbytes > gpu.free_bytes:
        raise cuda.memory.OutOfMemoryError(f"allocating {array.nbytes} bytes")
    array.reshape(-1).view(np.uint8)[:] = 0xA5
    return ndarray(array)


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0)


cuda = SimpleNamespace(
    Device=lambda device=0: SimpleNamespace(use=lambda: None, id=device, compute_capability=gpu.compute_capability),
    get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
    memory=SimpleNamespace(OutOfMemoryError=type("OutOfMemoryError", (MemoryError,), {})),
    runtime=SimpleNamespace(
        getDeviceProperties=lambda device: {"name": b"an emulated GPU"},
        memGetInfo=lambda: (gpu.free_bytes, gpu.free_bytes),
    ),
)
