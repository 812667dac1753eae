"""The jobs that are measured. Each function sets one up, and returns its step."""

import torch
from torch import nn
from torch.nn import functional

VOCABULARY = 1024
WIDTH = 256
LAYERS = 6
BATCH = 8
SEQUENCE = 128
NEW_TOKENS = 4


def training_step(model, logits_of, device):
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(VOCABULARY, (BATCH, SEQUENCE), device=device)

    def step():
        loss = functional.cross_entropy(logits_of(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def transformer(device="cuda", width=WIDTH):
    layer = nn.TransformerEncoderLayer(width, nhead=8, dim_feedforward=4 * width, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(VOCABULARY, width),
        nn.TransformerEncoder(layer, LAYERS),
        nn.Linear(width, VOCABULARY),
    ).to(device)
    return training_step(model, model, device)


def small_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    shape = {"hidden_size": WIDTH, "intermediate_size": 4 * WIDTH, "num_hidden_layers": LAYERS}
    config = LlamaConfig(vocab_size=VOCABULARY, num_attention_heads=8, **shape)
    return LlamaForCausalLM(config).cuda()


def llama():
    model = small_llama()
    return training_step(model, lambda tokens: model(tokens, use_cache=False).logits, "cuda")


def decoding():
    model = small_llama().eval()
    prompt = torch.zeros(1, 1, dtype=torch.long, device="cuda")

    @torch.inference_mode()
    def step():
        token, cache = prompt, None
        for _ in range(NEW_TOKENS):
            output = model(token, cache=cache, use_cache=True)
            token, cache = output.logits[:, -1:].argmax(-1), output.cache

    return step


def allocation_count():
    return torch.cuda.memory_stats()["allocation.all.allocated"]
