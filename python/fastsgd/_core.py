"""The compiled engine, with the fastest kernels that this processor can run. `_core.pyi` describes it."""

import ctypes
import importlib
import os

from ._cpu import levels

LEVEL = os.environ.get("FASTSGD_LEVEL") or levels()[0]
if LEVEL not in levels():
    raise ImportError(f"FASTSGD_LEVEL must be one of {levels()} on this machine, not {LEVEL!r}")

# Every level's library has the same SONAME, so the engine binds to the one that is already loaded.
_kernels = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "kernels", LEVEL, "libfastsgd_kernels.so"))
_engine = importlib.import_module("._engine", __package__)
globals().update({name: value for name, value in vars(_engine).items() if not name.startswith("_")})
