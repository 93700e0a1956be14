"""How every kernel is compiled: cached, free of the GIL, and with IEEE arithmetic (no fast-math).

Python calls kernels, and kernels are made of steps. numba would optimise each step and make its machine code, alone
and again in every caller. Here a step is only translated, and each kernel is optimised once, as a whole.
"""

from __future__ import annotations

import contextlib
import gc
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
from numba import extending, types
from numba.core import codegen, compiler, event, registry
from numba.core.typing import templates

from exactfl.numerics.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It may allocate."""
    options: Any = {"no_cfunc_wrapper": True, "pipeline_class": _KernelCompiler}
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = KernelCache(function)
    return compiled


def step(function: Function) -> Function:
    """A part of a kernel, with positional arguments. It cannot allocate, so it counts no references to arrays.

    It may be a method of a NamedTuple. The record's class is part of its type, so a kernel that is given a subclass
    is compiled with that subclass's methods and no others.
    """

    class Template(templates.AbstractTemplate):
        key, this = function, None

        def generic(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
            owner = () if self.this is None else (self.this,)
            arguments = tuple(map(types.unliteral, arguments))
            result = _translate(function, owner + arguments).signature.return_type
            return templates.signature(result, *arguments, recvr=self.this)

    @extending.lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        translated = _translate(function, signature.args)
        context.add_linking_libs([translated.library])
        return context.call_internal(builder, translated.fndesc, signature, values)

    function.template = Template  # type: ignore[attr-defined]
    templates.infer_global(function, types.Function(Template))
    return function


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, record: Any, name: str) -> Any:  # type: ignore[override]
        template = getattr(getattr(record.instance_class, name, None), "template", None)
        return template and types.BoundFunction(template, record)


class _StepLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Steps are private to the kernel, which lets LLVM drop the fields of records that they do not read."""
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._optimize_final_module()


class _KernelCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        _announce()
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # Collections would take a tenth of the time.
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


@cache
def _announce() -> None:
    if getattr(sys.stderr, "isatty", bool)():
        print("exactfl is compiling its kernels, which later runs will reuse.", file=sys.stderr, flush=True)


@cache
def _translate(function: Any, arguments: tuple[Any, ...]) -> Any:
    target = registry.cpu_target
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = False, "numpy"
    library = _StepLibrary(target.target_context.codegen(), function.__name__)
    return compiler.compile_extra(
        target.typing_context, target.target_context, function, arguments, None, flags, {}, library
    )


class CompileTimer(event.Listener):
    """Counts the seconds that numba has spent compiling, which no time limit covers."""

    seconds, _depth, _since = 0.0, 0, 0.0

    def on_start(self, _: Any) -> None:
        self._depth, self._since = self._depth + 1, self._since if self._depth else time.monotonic()

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        self.seconds += 0.0 if self._depth else time.monotonic() - self._since


COMPILE_TIMER = CompileTimer()
event.register("numba:compile", COMPILE_TIMER)
