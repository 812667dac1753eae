"""Under `make test-aarch64`, jobs are built for aarch64 and run by QEMU. Else this does nothing."""

import os
import sys
from pathlib import Path

BUILD = os.environ.get("GPUMEMPROF_AARCH64")
ROOT = Path(os.environ.get("GPUMEMPROF_CACHE", ""), "aarch64")
ELF_MACHINE_AARCH64 = b"\xb7\0"


def tool(name):
    return f"aarch64-linux-gnu-{name}" if BUILD else name


def compiler(name):
    return [tool(name), *([f"--sysroot={ROOT}", "-idirafter", "/usr/include"] if BUILD else [])]


def command(words):
    """The words that run a job. The tests' own interpreter becomes Debian's for aarch64."""
    if not BUILD:
        return words
    program = ROOT / "usr/bin/python3" if str(words[0]) == sys.executable else words[0]
    with open(program, "rb") as file:
        assert file.read(20)[18:] == ELF_MACHINE_AARCH64, f"{program} is not for aarch64"
    return [Path(BUILD, "emulate"), ROOT, program, *words[1:]]
