"""Shares a card between PyTorch, a library and another process, until the library runs out."""

import ctypes
import json
import subprocess
import sys

import torch

MIB = 1 << 20
NEIGHBOUR = """
import ctypes
assert ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), 100 << 20) == 0
print(flush=True)
input()
"""

library = ctypes.CDLL(sys.argv[1])
neighbour = subprocess.Popen(
    [sys.executable, "-c", NEIGHBOUR], stdin=subprocess.PIPE, stdout=subprocess.PIPE
)
neighbour.stdout.readline()

weights = torch.empty(200 * MIB, dtype=torch.uint8, device="cuda")
scratch = torch.empty(150 * MIB, dtype=torch.uint8, device="cuda")
del scratch
assert library.take(300 * MIB) == 0
figures = {
    "neighbour": neighbour.pid,
    "allocated": torch.cuda.memory_allocated(),
    "reserved": torch.cuda.memory_reserved(),
    "free": torch.cuda.mem_get_info()[0],
}
print(json.dumps(figures), flush=True)
input()

error = library.take(250 * MIB)
neighbour.communicate(b"\n")
sys.exit(-error)
