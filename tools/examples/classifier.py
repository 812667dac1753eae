"""Trains a small classifier on random data. It has a leak, which docs/tutorial.md fixes."""

import torch
from torch import nn

FEATURES = 256
CLASSES = 4096
BATCH = 512
STEPS = 150


def main() -> None:
    model = nn.Sequential(nn.Linear(FEATURES, 1024), nn.ReLU(), nn.Linear(1024, CLASSES)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    predictions = []

    for _ in range(STEPS):
        inputs = torch.randn(BATCH, FEATURES, device="cuda")
        labels = torch.randint(CLASSES, (BATCH,), device="cuda")
        logits = model(inputs)
        loss = nn.functional.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        predictions.append(logits.detach().softmax(dim=1))

    print(f"trained for {len(predictions)} steps")


if __name__ == "__main__":
    main()
