"""Measures two ways of keeping a batch's predictions, from inside the program."""

import gpumemprof
import torch

MIB = 1 << 20


def main() -> None:
    logits = torch.randn(512, 4096, device="cuda")
    kept = []

    with gpumemprof.profile_context("probabilities"):
        kept.append(logits.softmax(dim=1))
    with gpumemprof.profile_context("classes"):
        kept.append(logits.argmax(dim=1).cpu())

    for result in gpumemprof.get_global_profiler().results:
        (line,) = result.top_lines(1)
        print(f"{result.name}: keeps {result.memory_diff() / MIB:.0f} MiB;", line.source)


if __name__ == "__main__":
    main()
