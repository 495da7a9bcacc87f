"""A backbone's own forward pass, on windows that are padded to those of about their length."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_WINDOWS_AT_ONCE = 16


def hidden_states(model: Any, windows: Sequence[Tensor], middle: int) -> list[Tensor]:
    """The embeddings, the layer `middle` and the output, each `[tokens, hidden]` end to end."""
    order = sorted(range(len(windows)), key=lambda one: len(windows[one]))
    parts, places = [], {}
    for start in range(0, len(order), _WINDOWS_AT_ONCE):
        batch = order[start : start + _WINDOWS_AT_ONCE]
        own = [windows[one].to(model.device, torch.long) for one in batch]
        ids = pad_sequence(own, batch_first=True, padding_value=model.config.pad_token_id or 0)
        mask = pad_sequence([torch.ones_like(one) for one in own], batch_first=True)
        found = model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        layers = (found.hidden_states[0], found.hidden_states[middle], found.last_hidden_state)
        # Prompt tuning puts tokens of its own before each window.
        parts.append([layer[:, -ids.shape[1] :][mask.bool()] for layer in layers])
    done = 0
    for one in order:
        places[one] = torch.arange(done, done := done + len(windows[one]))
    back = torch.cat([places[one] for one in range(len(windows))]).to(model.device)
    return [torch.cat(layer).index_select(0, back) for layer in zip(*parts, strict=True)]
