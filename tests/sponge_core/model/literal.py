"""SPONGE written out slowly, one equation at a time, on the library's own forward pass."""

import math

import adapters
import torch


def top_layers(model, window, adapter):
    """Return every layer's output for one window, with one adapter active in the backbone."""
    ids = torch.tensor([window], device=model.backbone.device)
    with adapters.AdapterSetup(f"t{adapter}"):
        states = model.inputs.model(input_ids=ids, output_hidden_states=True).hidden_states
    return [state[0] for state in states]


def token_vectors(model, text, adapter, projection):
    """Return ψ of each token of the text."""
    vectors = []
    for window in model.encoder.tokenizer.windows_of_note(text):
        layers = top_layers(model, window, adapter)
        for position in range(1, len(window) - 1):
            chosen = [layers[n][position] for n in (0, model.encoder.layers.middle, -1)]
            normed = [(x - x.mean()) / (x.var(unbiased=False) + 1e-5).sqrt() for x in chosen]
            whitened = torch.cat(normed) @ model.whitening.matrix + model.whitening.offset
            projected = whitened @ model.inputs.projections[projection]
            vectors.append(projected / projected.square().sum().sqrt())
    return torch.stack(vectors)


def through_lens(psi, head):
    through = psi if head.lens is None else psi @ head.lens
    return through / through.square().sum(dim=1, keepdim=True).sqrt()


def distance(psi, head, row):
    weights = torch.exp(head.sharpness * (psi * head.attention[row]).sum(dim=1))
    v = (weights[:, None] * psi).sum(dim=0) / weights.sum()
    return (head.prototypes[row] - v).square().sum().sqrt()


def voters(model, vectors, head):
    categories = len(model.labels)
    psi = sum(through_lens(psi, head) for psi in vectors) / len(vectors)
    best = [(psi @ head.attention[c::categories].T).max().item() for c in range(categories)]
    return sorted(range(categories), key=lambda c: -best[c])[: model.settings.voters or None]


def forward(model, text, head_names):
    """Return the logits, the winning (t, p) and each category's winning output subnetwork."""
    settings, categories = model.settings, len(model.labels)
    heads = [model.heads[name] for name in head_names]
    pairs = [(t, p) for t in range(settings.adapters) for p in range(settings.projections)]
    vectors = {pair: token_vectors(model, text, *pair) for pair in pairs}
    distances = {
        (pair, c): torch.stack(
            [
                distance(through_lens(vectors[pair], head), head, g * categories + c)
                for head in heads
                for g in range(settings.prototypes)
            ]
        )
        for pair in pairs
        for c in range(categories)
    }
    voting = voters(model, vectors.values(), heads[-1])
    votes = [min(pairs, key=lambda pair: distances[pair, c].min().item()) for c in voting]
    winner = max(pairs, key=votes.count)
    logits = [logit(model, heads, c, distances[winner, c]) for c in range(categories)]
    outputs = [distances[winner, c].argmin().item() for c in range(categories)]
    return torch.stack(logits), pairs.index(winner), outputs


def logit(model, heads, c, distances):
    if model.settings.hydra == "nearest":
        bias, scale = sum(h.bias[c] for h in heads), sum(h.scale for h in heads)
        return (bias + scale * (0.9 - distances.min())) / len(heads)
    return sum(
        head.calibration[0] * (head.bias[c] + head.scale * (0.9 - nearest)) + head.calibration[1]
        for head, nearest in zip(heads, distances.view(len(heads), -1).amin(dim=1), strict=True)
    ) / len(heads)


def loss(logits, targets):
    chances = [1 / (1 + math.e**-logit) for logit in logits]
    return -sum(torch.log(p if true else 1 - p) for p, true in zip(chances, targets, strict=True))
