"""Trains a transformer on one device. On the other it keeps tensors that were made in different
ways, and prints their addresses with the frames that `traceback` saw."""

import gc
import json
import os
import sys
import threading
import traceback

import torch
import torch.fx
from torch import nn
from torch.utils.checkpoint import checkpoint

GPU = "cuda:1"
frames, tensors, facts = {}, {}, {}


def note(name):
    """Remembers the caller's stack. Gives None, so that it can be backward()'s first argument."""
    stack = traceback.walk_stack(sys._getframe(1))
    frames[name] = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in stack]


def weight(device=GPU):
    return torch.empty(16, 16, device=device, requires_grad=True)


def transformer():
    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).cuda()  # the weights
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(torch.randn(16, 64, 128, device=0)).square().mean()  # the forward pass
        loss.backward()  # the backward pass
        optimizer.step()  # the optimizer's state
    facts["weight_bytes"] = sum(-(-each.nbytes // 512) * 512 for each in model.parameters())
    facts["peak_bytes"] = torch.cuda.max_memory_allocated(0)


def forward_ops():
    a = torch.empty(16, 16, device=GPU)
    tensors["zeros"] = note("zeros") or torch.zeros(16, device=GPU)
    tensors["mm"] = note("mm") or a.mm(a)
    tensors["add_Tensor"] = note("add_Tensor") or a + a
    tensors["linear"] = note("linear") or nn.functional.linear(a, a)
    tensors["cat"] = note("cat") or torch.cat([a, a])


def backward(name, device):
    leaf = weight(device)
    loss = weight(device).mm(leaf).sum()
    loss.backward(note(name))
    tensors[name] = leaf.grad


def two_callers():
    # A graph's CPU part runs on its caller, so both calls are under way before the GPU's worker
    # gets a node of either.
    barrier = threading.Barrier(2)

    def meet(_):
        barrier.wait()

    def prepare():
        leaf = weight()
        loss = weight().mm(leaf).cpu().sum()
        loss.register_hook(meet)
        return leaf, loss

    def first():
        leaf, loss = prepare()
        loss.backward(note("first caller"))
        tensors["first caller"] = leaf.grad

    def second():
        leaf, loss = prepare()
        loss.backward(note("second caller"))
        tensors["second caller"] = leaf.grad

    threads = [threading.Thread(target=caller) for caller in (first, second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def checkpointing(name, device):
    def block(x):
        # The second call, from backward, overwrites the first.
        tensors[f"{name} recomputed"] = note(f"{name} recomputed") or x.mm(leaf)
        return tensors[f"{name} recomputed"]

    leaf = weight(device)
    loss = checkpoint(block, weight(device), use_reentrant=True).sum()
    loss.backward(note(name))
    tensors[name] = leaf.grad


class Failing(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        raise ZeroDivisionError


def failure(name, device):
    try:
        Failing.apply(weight(device)).sum().backward()
    except ZeroDivisionError:
        tensors[f"{name} forward"] = note(f"{name} forward") or torch.zeros(16, device=device)
        backward(name, device)


def allocate(name):
    tensors[name] = note(name) or torch.zeros(16, device=GPU)


def fx_modules():
    addresses = []
    for index in range(30):
        graph = torch.fx.Graph()
        graph.output(graph.call_function(allocate, (f"fx {index}",)))
        module = torch.fx.GraphModule(nn.Module(), graph)
        addresses.append(id(module.forward.__code__))
        module()
        del module, graph
        gc.collect()
    facts["reused_addresses"] = len(addresses) - len(set(addresses))


transformer()
forward_ops()
two_callers()
for kind, device in ("gpu", GPU), ("cpu", "cpu"):
    backward(f"{kind} backward", device)
    checkpointing(f"{kind} checkpoint", device)
    failure(f"{kind} after failure", device)
gc.freeze()
fx_modules()
addresses = {name: tensor.data_ptr() for name, tensor in tensors.items()}
print(json.dumps({"frames": frames, "addresses": addresses, **facts}), flush=True)
os._exit(0)  # before anything is freed
