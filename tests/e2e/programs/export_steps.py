"""Marks its steps and regions. In step N it keeps 1 MiB, and takes 10 + N MiB for a moment.

Usage: STEPS [DEVICE] [MIB TO FAIL ON]. Its weights are 64 MiB times one more than its rank.
"""

import ctypes
import os
import sys

MIB = 1 << 20
library = ctypes.CDLL(None)
library.gpumemprof_v1_region_begin.restype = ctypes.c_void_p


def take(mib):
    block = ctypes.c_void_p()
    library.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(mib * MIB))  # the call
    return block


def begin(name):
    return ctypes.c_void_p(library.gpumemprof_v1_region_begin(name, 0))


def forward(step):
    region = begin(b"forward")
    library.cudaFree(take(10 + step))  # the spike
    library.gpumemprof_v1_region_end(region)


def main(steps, device=0, failing_mib=0):
    library.cudaSetDevice(device)
    begin(b"whole run")
    first, second = begin(b"crossed"), begin(b"crossing")
    take(64 * (1 + int(os.environ.get("RANK", "0"))))  # the weights
    library.gpumemprof_v1_region_end(first)
    library.gpumemprof_v1_region_end(second)
    for step in range(steps):
        forward(step)
        take(1)  # what is kept
        library.gpumemprof_v1_step()
    if failing_mib:
        take(failing_mib)  # the failure
        sys.exit(1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
