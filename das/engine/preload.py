"""Importing this does the slow start-up that every worker needs. The process that workers are forked from does so."""

import contextlib
import gc
import importlib

from das.model.kernels import kernel

# By name, since they lie in the rooms above. A worker imports any other module when a task first needs it.
_TASK_MODULES = ("das.confidential.measure.run", "das.public.release.finish")


@kernel()
def _first_kernel() -> int:
    """Numba takes most of a second over the first kernel that it loads, whichever that is."""
    return 0


gc.disable()  # importing makes many objects, and no garbage
try:
    for module in _TASK_MODULES:
        importlib.import_module(module)
    with contextlib.suppress(ImportError):  # pyarrow loads pandas on first use, wherever it is installed
        importlib.import_module("pandas")
    _first_kernel()
    gc.freeze()
finally:
    gc.enable()
