"""The only part of the package that imports PyTorch."""

from __future__ import annotations

from typing import Any

import torch

from .context_profiler import get_global_profiler
from .profiler import GPUMemoryProfiler


class ProfiledModule(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Wraps a module, so that each forward pass is a region called NAME_forward."""

    def __init__(
        self,
        module: torch.nn.Module,
        name: str | None = None,
        device: object = None,
        profiler: GPUMemoryProfiler | None = None,
    ) -> None:
        super().__init__()
        self.module = module
        self.name = name or type(module).__name__
        self._profiled_device = device
        self._profiler = profiler

    @property
    def profiler(self) -> GPUMemoryProfiler:
        return self._profiler or get_global_profiler(self._profiled_device)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with self.profiler.profile_context(f"{self.name}_forward"):
            return self.module(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        """A profiler belongs to its process, so a saved or copied model uses the global one."""
        return {**self.__dict__, "_profiler": None}
