"""Runs out of a 1 GiB card in the ways that its arguments name."""

import json
import sys

import torch

MIB = 1 << 20
kept = []


def leak():
    while True:
        kept.append(torch.empty(100 * MIB, dtype=torch.uint8, device=0))  # the leak


def fatal():
    model = torch.nn.Linear(1024, 1024, bias=False).cuda()  # the weights
    for _ in range(50):
        torch.empty(1024, device=0)
    try:
        leak()
    finally:
        print(json.dumps(torch.cuda.memory_stats()))
    return model


def fatal_after_cleanup():
    try:
        leak()
    finally:
        kept.clear()
        torch.zeros(1024, device=0)


def retry():
    for size in 600, 700:
        torch.empty(size * MIB, dtype=torch.uint8, device=0)
    print(json.dumps(torch.cuda.memory_stats()))


def caught():
    try:
        leak()
    except torch.OutOfMemoryError:
        kept.clear()


def unrelated_error():
    raise KeyError("unrelated")


def recovery():
    torch.zeros(1024, device=0)


def repeats():
    for size in 900, 800, 700, 600, 500:
        kept.append(torch.empty(150 * MIB, dtype=torch.uint8, device=0))  # the ballast
        try:
            torch.empty(size * MIB, dtype=torch.uint8, device=0)  # the attempt
        except torch.OutOfMemoryError:
            if size == 500:
                raise


for scenario in sys.argv[1:]:
    globals()[scenario]()
