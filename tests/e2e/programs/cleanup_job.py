"""Runs each line of its input on real PyTorch, then prints `answer` or the MiB reserved."""

import gc
import os
import sys
from pathlib import Path

import torch

gc.disable()


def block(mib, device="cuda:1"):
    return torch.empty(mib << 20, dtype=torch.uint8, device=device)


def cycle(mib):
    garbage = [block(mib)]
    garbage.append(garbage)


def our_threads():
    names = [task / "comm" for task in Path("/proc/self/task").iterdir()]
    return sum(name.read_text() == "gpumemprof\n" for name in names)


def in_child(work):
    if not (pid := os.fork()):
        os._exit(work())
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


torch.cuda.set_device(1)
names = dict(globals())
print(os.getpid(), flush=True)
for line in sys.stdin:
    exec(line, names)
    print(names.pop("answer", torch.cuda.memory_reserved(1) >> 20), flush=True)
