"""HIP through ctypes, and what the kernel's driver says of it."""

import ctypes
import os
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

from job import MIB, check, finish, let_the_collector_sample, run


def start(library):
    hip, first = ctypes.CDLL(library), c_void_p()
    # The runtime takes its own memory at the first allocation.
    check(hip.hipMalloc(byref(first), c_size_t(2 * MIB)))
    check(hip.hipFree(first))
    return hip


def memory(hip):
    free, total = c_size_t(), c_size_t()
    check(hip.hipMemGetInfo(byref(free), byref(total)))
    return free.value, total.value


def allocate(library):
    hip, block = start(library), c_void_p()
    before, total = memory(hip)
    check(hip.hipMalloc(byref(block), c_size_t(256 * MIB)))  # <kept>
    taken = before - memory(hip)[0]
    error = hip.hipMalloc(byref(block), c_size_t(1 << 42))  # <too much>
    finish(taken=taken, total=total, errors=[error, hip.hipGetLastError(), hip.hipGetLastError()])


def sysfs(library):
    hip, block, bus = start(library), c_void_p(), ctypes.create_string_buffer(32)
    check(hip.hipDeviceGetPCIBusId(bus, len(bus), 0))
    card = Path("/sys/bus/pci/devices", bus.value.decode().lower())

    def read():
        own = list(Path(f"/sys/class/kfd/kfd/proc/{os.getpid()}").glob("vram_*"))
        return {
            "total": int((card / "mem_info_vram_total").read_text()),
            "used": int((card / "mem_info_vram_used").read_text()),
            "own": sum(int(file.read_text()) for file in own) if own else None,
        }

    before = read()
    check(hip.hipMalloc(byref(block), c_size_t(512 * MIB)))
    let_the_collector_sample()
    finish(before=before, after=read())


run(globals())
