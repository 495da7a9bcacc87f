"""SPONGE written out slowly, one equation at a time, on the library's own forward pass."""

import math

import adapters
import torch


def top_layers(model, window, adapter):
    """Every layer's output for one window, from the whole backbone with one adapter active."""
    ids = torch.tensor([window], device=model.backbone.device)
    with adapters.AdapterSetup(f"t{adapter}"):
        states = model.inputs.model(input_ids=ids, output_hidden_states=True).hidden_states
    return [state[0] for state in states]


def token_vectors(model, text, adapter, projection):
    """ψ of each word."""
    vectors = []
    for window in model.encoder.layers.windows_of_note(text):
        layers = top_layers(model, window, adapter)
        for position in range(1, len(window) - 1):
            chosen = [layers[n][position] for n in (0, model.encoder.layers.middle, -1)]
            normed = [(x - x.mean()) / (x.var(unbiased=False) + 1e-5).sqrt() for x in chosen]
            whitened = torch.cat(normed) @ model.whitening.matrix + model.whitening.offset
            projected = whitened @ model.inputs.projections[projection]
            vectors.append(projected / projected.square().sum().sqrt())
    return torch.stack(vectors)


def distance(psi, attention, prototype):
    weights = torch.exp(12 * (psi * attention).sum(dim=1))
    v = (weights[:, None] * psi).sum(dim=0) / weights.sum()
    return (prototype - v).square().sum().sqrt()


def forward(model, text, head_names):
    """The logits, the winning (t, p) and each category's winning output subnetwork."""
    settings, categories = model.settings, len(model.labels)
    heads = [model.heads[name] for name in head_names]
    pairs = [(t, p) for t in range(settings.adapters) for p in range(settings.projections)]
    nearest = {}
    for pair in pairs:
        psi = token_vectors(model, text, *pair)
        for c in range(categories):
            rows = [(h, g * categories + c) for h in heads for g in range(settings.prototypes)]
            found = [distance(psi, h.attention[row], h.prototypes[row]) for h, row in rows]
            best = min(range(len(found)), key=lambda output: found[output].item())
            nearest[pair, c] = (found[best], best)
    votes = [min(pairs, key=lambda pair: nearest[pair, c][0].item()) for c in range(categories)]
    winner = max(pairs, key=votes.count)
    scale = sum(head.scale for head in heads) / len(heads)
    logits = [
        sum(head.bias[c] for head in heads) / len(heads) + scale * (0.9 - nearest[winner, c][0])
        for c in range(categories)
    ]
    outputs = [nearest[winner, c][1] for c in range(categories)]
    return torch.stack(logits), pairs.index(winner), outputs


def loss(logits, targets):
    chances = [1 / (1 + math.e**-logit) for logit in logits]
    return -sum(torch.log(p if true else 1 - p) for p, true in zip(chances, targets, strict=True))
