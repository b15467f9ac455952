"""Which backend runs. Import only looks for hardware: starting CUDA would break any process forked later."""

import ctypes
import os
import warnings
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gpubn.core.errors import InputError, one_of

if TYPE_CHECKING:
    from gpubn.backends.base import Backend

_CLASSES = {"cupy": "CupyBackend", "jax": "JaxBackend", "cpu": "CpuBackend"}
_EXTRAS = {"cupy": "cuda12 or cuda13", "jax": "jax"}
NAMES = tuple(_CLASSES)


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ValueError:  # imported already, by some unusual route
        return True


def _has_nvidia_gpu() -> bool:
    """Asks the driver's management library, which does not start CUDA."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1"):
        return False
    count = ctypes.c_uint(0)
    with suppress(OSError, AttributeError):
        nvml = ctypes.CDLL("nvml.dll" if os.name == "nt" else "libnvidia-ml.so.1")
        if nvml.nvmlInit_v2() == 0:
            nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
            nvml.nvmlShutdown()
    return count.value > 0


def _jax_has_accelerator() -> bool:
    if not _installed("jax") or os.environ.get("JAX_PLATFORMS", "").strip() == "cpu":
        return False
    has_gpu = _installed("jax_plugins") and (_has_nvidia_gpu() or os.access("/dev/kfd", os.R_OK))  # NVIDIA or AMD
    return has_gpu or _installed("libtpu")


def present() -> list[str]:
    """The backends worth trying here, best first."""
    found = {"cupy": _installed("cupy") and _has_nvidia_gpu(), "jax": _jax_has_accelerator(), "cpu": True}
    return [name for name in NAMES if found[name]]


_requested = os.environ.get("GPUBN_BACKEND", "").strip().lower() or None
_candidates = [_requested] if _requested else present()


def current() -> str:
    """The name of the backend that calls use unless they ask for another."""
    return _candidates[0]


@cache
def _start(name: str) -> "Backend":
    if name in _EXTRAS and not _installed(name):
        raise InputError(f"{name} is not installed; install gpubn with its {_EXTRAS[name]} extra")
    backend: Backend = getattr(import_module(f"gpubn.backends.{name}"), _CLASSES[name])()
    return backend


@cache
def _verified(name: str) -> "Backend":
    from gpubn.backends.check import check

    check(_start(name))
    return _start(name)


def _reason(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0]
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"


def examine(name: str) -> tuple[bool, str]:
    """Whether a backend works, with its hardware or the reason why not."""
    try:
        return True, _verified(name).describe()
    except Exception as error:
        return False, _reason(error)


def get(name: str | None = None, small: bool = False) -> "Backend":
    """The backend asked for, or an error. Left to choose, the first that gives the CPU's answers.

    A `small` job would be over on the CPU before a device had been sent it.
    """
    global _candidates
    name = _requested if name is None else name
    if name is not None:
        one_of(_CLASSES, name, "backend")
        try:
            return _start(name.lower())
        except Exception as error:
            raise InputError(f"the {name} backend cannot run: {_reason(error)}") from error
    while not small and (choice := current()) != "cpu":
        try:
            return _verified(choice)
        except Exception as error:
            _candidates = [other for other in _candidates if other != choice]
            warnings.warn(f"gpubn: the {choice} backend failed ({_reason(error)}); using {current()}", stacklevel=2)
    return _start("cpu")
