"""The decorator and the context manager, which record into one profiler for the process."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast, overload

from . import _devices
from ._engine import engine
from .profiler import GPUMemoryProfiler, Region, name_of

Function = TypeVar("Function", bound=Callable[..., Any])

_global_profiler: GPUMemoryProfiler | None = None
_other_devices: dict[int | None, GPUMemoryProfiler] = {}
_creating = threading.RLock()


def get_global_profiler(device: object = None) -> GPUMemoryProfiler:
    """The first call chooses the device. Naming another later gives that device's own profiler."""
    global _global_profiler
    if _global_profiler is not None and device is None:
        return _global_profiler
    with _creating:
        _global_profiler = _global_profiler or GPUMemoryProfiler(device)
        if device is None:
            return _global_profiler
        index, meter = _devices.parse(device), _global_profiler._meter
        if index in (meter.index, meter.gpu_index() or 0):
            return _global_profiler
        if index not in _other_devices:
            _other_devices[index] = GPUMemoryProfiler(device)
        return _other_devices[index]


def set_global_profiler(profiler: GPUMemoryProfiler | None) -> None:
    """With None, the next use makes a new one."""
    global _global_profiler
    _global_profiler = profiler
    _other_devices.clear()


def profile_context(
    name: str = "context", device: object = None, profiler: GPUMemoryProfiler | None = None
) -> Region:
    return Region(profiler or get_global_profiler(device), name)


def wrap(function: Function, region: Callable[[], Region]) -> Function:
    """The region covers the function's work, which for some kinds comes after the call."""

    async def as_coroutine(*args: Any, **kwargs: Any) -> Any:
        with region():
            return await function(*args, **kwargs)

    def as_generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with region():
            return (yield from function(*args, **kwargs))

    def as_function(*args: Any, **kwargs: Any) -> Any:
        with region():
            return function(*args, **kwargs)

    wrapper: Callable[..., Any] = as_function
    if inspect.iscoroutinefunction(function):
        wrapper = as_coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = as_generator
    return cast(Function, functools.wraps(function)(wrapper))


@overload
def profile_function(
    function: Function,
    /,
    *,
    name: str | None = None,
    device: object = None,
    profiler: GPUMemoryProfiler | None = None,
) -> Function: ...


@overload
def profile_function(
    *, name: str | None = None, device: object = None, profiler: GPUMemoryProfiler | None = None
) -> Callable[[Function], Function]: ...


def profile_function(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    device: object = None,
    profiler: GPUMemoryProfiler | None = None,
) -> Function | Callable[[Function], Function]:
    """A decorator: each call adds a result to the profiler, and returns the function's value."""

    def decorate(inner: Function) -> Function:
        if not callable(inner):
            raise TypeError(f"{inner!r} is not a function. To name a region, write name={inner!r}.")
        label = name or name_of(inner)
        return wrap(inner, lambda: profile_context(label, device, profiler))

    return decorate if function is None else decorate(function)


def step() -> None:
    """Marks the end of one step of the loop. After the first call, steps are no longer guessed."""
    engine().step()


def run_folder() -> str:
    """Where this process is being recorded, for `gpumemprof report` and `export`."""
    return str(engine().query("status")["folder"])
