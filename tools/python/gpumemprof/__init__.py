"""Where did the GPU memory go? Exact figures for functions, blocks of code and whole runs."""

from ._paths import ProfilerError, library_path

__all__ = ["ProfilerError", "library_path"]
