"""Compiling the inner loops with Numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function as `njit` does, keeping the code on disk wherever Numba has a folder that it can write."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # a read-only install with no home folder: each process then compiles for itself
            return njit(**options)(function)

    return compiled
