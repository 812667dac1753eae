"""Trains a small transformer, and leaks 64 MiB a step until the GPU runs out of memory."""

import itertools

import torch
from torch import nn
from torch.nn import functional

VOCABULARY = 8192
WIDTH = 512
BATCH = 8
SEQUENCE = 256


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, nhead=8, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.embedding(tokens)
        hidden = self.encoder(hidden)
        return self.head(hidden)


def main() -> None:
    model = LanguageModel().cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    predictions: list[torch.Tensor] = []

    for step in itertools.count():
        tokens = torch.randint(VOCABULARY, (BATCH, SEQUENCE), device="cuda")
        logits = model(tokens)
        loss = functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

        # The bug: kept for metrics at the end of the epoch, but never moved off the GPU.
        predictions.append(logits.detach().softmax(dim=-1))

        if step % 100 == 0:
            print(f"step {step}", flush=True)


if __name__ == "__main__":
    main()
