"""Decorators that compile functions with numba, for this CPU and on the first call.

numba optimizes and generates machine code for every function, and then again inside each caller.
Here only the functions that Python calls get those steps, once, together with their callees.
"""

import gc
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any, cast

from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from .jit_cache import CacheFile

logger = logging.getLogger(__name__)


def jit_cached[F: Callable[..., object]](func: F) -> F:
    """Compile a function that Python calls, and cache it on disk. It releases the GIL."""
    return _enable_cache(func, _create_dispatcher(func, nogil=True))


def jit_cached_with_gil[F: Callable[..., object]](func: F) -> F:
    """`jit_cached` for a function that takes less time than reacquiring a contended GIL."""
    return _enable_cache(func, _create_dispatcher(func))


def jit_internal[F: Callable[..., object]](func: F) -> F:
    """Compile a function that only compiled code calls."""
    return _create_dispatcher(func, no_cpython_wrapper=True)


def jit_inline[F: Callable[..., object]](func: F) -> F:
    """`jit_internal`, always inlined and without reference counting, so it cannot allocate."""
    return _create_dispatcher(func, no_cpython_wrapper=True, forceinline=True, _nrt=False)


def _create_dispatcher[F: Callable[..., object]](func: F, **options: bool) -> F:
    defaults = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(F, _Dispatcher(func, targetoptions=defaults | options))


def _enable_cache[F: Callable[..., object]](func: F, dispatcher: Any) -> F:
    with suppress(RuntimeError):  # No cache directory is writable, so every start compiles.
        dispatcher._cache = FunctionCache(func)
        dispatcher._cache._cache_file = CacheFile(func, dispatcher._cache.cache_path)
    return cast(F, dispatcher)


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Compile one specialization for each type, not for each literal value."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def _compile_for_args(self, *args: Any, **kwargs: Any) -> Any:
        """numba calls this when Python passes argument types that are not loaded yet."""
        if self.targetoptions.get("no_cpython_wrapper"):
            raise TypeError(f"only compiled code can call {self.__name__}")
        with global_compiler_lock:
            self.targetctx.refresh()  # This builds numba's runtime, which needs machine code.
            codegen = self.targetctx.codegen()
            is_gc_enabled = gc.isenabled()
            gc.disable()  # Compilation allocates millions of objects, and few become garbage.
            codegen._library_class = _CodeLibrary
            try:
                return super()._compile_for_args(*args, **kwargs)
            finally:
                codegen._library_class = JITCodeLibrary
                if is_gc_enabled:
                    gc.enable()


class _CodeLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Stays unoptimized LLVM IR, for callers to link, unless it has a Python entry point."""

    _is_link_only = True

    @property
    def codegen(self) -> Any:
        """Without machine code, there is no global variable for `set_env` to write to."""
        return SimpleNamespace(set_env=lambda *_: None) if self._is_link_only else self._codegen

    def _optimize_functions(self, module: Any) -> None:
        _log_compilation()
        module.data_layout = self._codegen._data_layout
        self._is_link_only &= module.name != "wrapper"

    def _optimize_final_module(self) -> None:
        if not self._is_link_only:
            pass_manager, pass_builder = self._codegen._module_pass_manager()
            pass_manager.run(self._final_module, pass_builder)

    def _set_compiled_object(self, object_code: bytes) -> None:
        self._is_link_only = False
        super()._set_compiled_object(object_code)

    def _finalize_final_module(self) -> None:
        if self._is_link_only:
            self._finalized = True
        else:
            super()._finalize_final_module()


@cache
def _log_compilation() -> None:
    logger.warning("Compiling for this CPU. The result is cached for later starts.")


if hasattr(os, "register_at_fork"):
    # A fork waits for any thread that is compiling, or the child could never take numba's lock.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
