"""Trains a transformer under AdamW, then prints its tensors' sizes and waits for a line.

Every parameter has its gradient and its state at the peak, as at the end: either the batch is small
and the peak is in the optimizer's step, or the gradients are zeroed in place.
"""

import json
import sys

import torch
from torch import nn

WORDS, WIDTH = 8192, 1024


def encoder():
    layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True)
    layers = nn.TransformerEncoder(layer, 4)
    return nn.Sequential(nn.Embedding(WORDS, WIDTH), layers, nn.Linear(WIDTH, WORDS)).cuda()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attend = nn.Linear(WIDTH, 3 * WIDTH)
        self.up = nn.Parameter(torch.randn(WIDTH, 4 * WIDTH))
        self.down = nn.Parameter(torch.randn(4 * WIDTH, WIDTH))

    def forward(self, hidden):
        query, key, value = self.attend(self.norm(hidden)).chunk(3, dim=-1)
        hidden = hidden + (query @ key.mT).softmax(-1) @ value
        return hidden + nn.functional.gelu(hidden @ self.up) @ self.down


def built_on_the_card():
    with torch.device(0):
        blocks = [Block() for _ in range(4)]
        model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *blocks, nn.Linear(WIDTH, WORDS))
    model[-1].weight = model[0].weight
    return model


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        from transformers import LlamaConfig, LlamaForCausalLM

        shape = {"hidden_size": WIDTH, "intermediate_size": 4 * WIDTH, "num_hidden_layers": 4}
        self.inner = LlamaForCausalLM(LlamaConfig(vocab_size=WORDS, **shape, num_attention_heads=8))
        self.to(0, torch.bfloat16)

    def forward(self, tokens):
        return self.inner(tokens, use_cache=False).logits


def size_of(tensors):
    return sum(tensor.nbytes for tensor in tensors if tensor.is_cuda)


build, batch_size, in_place, options = {
    "small_batch": (encoder, 1, False, {}),
    "large_batch": (built_on_the_card, 32, True, {"fused": True}),
    "llama": (Llama, 2, True, {"foreach": False, "amsgrad": True}),
}[sys.argv[1]]
model = build()
optimizer = torch.optim.AdamW(model.parameters(), **options)
for _ in range(4):
    optimizer.zero_grad(set_to_none=not in_place)
    tokens = torch.randint(WORDS, (batch_size, 128)).cuda()
    nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
    optimizer.step()

sizes = {
    "parameters": size_of(model.parameters()),
    "gradients": size_of(parameter.grad for parameter in model.parameters()),
    "optimizer_state": size_of(
        each for state in optimizer.state.values() for each in state.values()
    ),
}
print(json.dumps(sizes), flush=True)
sys.stdin.readline()
