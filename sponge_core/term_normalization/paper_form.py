"""The paper's term model: a linear layer over all concepts, trained with the whole encoder."""

import copy
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from sponge_core.backbone.hardware import mixed_training
from sponge_core.backbone.loading import MODULE_CREATION_LOCK
from sponge_core.errors import TrainingError
from sponge_core.progress import Progress, track
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.ontology import Term
from sponge_core.term_normalization.scorer import Tensors, TrainingInputs

# From the paper's table 2. The epochs of pre-training are divided among the languages.
_PRETRAIN_EPOCHS, _PRETRAIN_BATCH = 30, 128
_FINETUNE_EPOCHS, _FINETUNE_BATCH = {"fine-tune": 10, "both": 3}, 16
# The paper gives no learning rates.
_ENCODER_LR, _HEAD_LR = 5e-5, 1e-3


class Classifier(nn.Module):
    """The `Scorer` of `--form paper`: a copy of the backbone, with a linear layer on top."""

    def __init__(self, encoder: TermEncoder, concept_count: int) -> None:
        super().__init__()
        self._tokenizer, self._pooling = encoder.layers.tokenizer, encoder.pooling
        backbone = encoder.backbone
        self.encoder = copy.deepcopy(backbone.model).requires_grad_(True)
        with MODULE_CREATION_LOCK:
            self.head = nn.Linear(backbone.hidden, concept_count, device=backbone.device)
        for tensor in self.head.parameters():
            nn.init.zeros_(tensor)

    @classmethod
    def from_tensors(cls, encoder: TermEncoder, concept_count: int, tensors: Tensors) -> Self:
        """Load the weights that `train_paper_form` returned."""
        classifier = cls(encoder, concept_count).eval()
        classifier.load_state_dict(tensors)
        return classifier

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Return the logits `[texts, concepts]`."""
        windows = self._tokenizer.windows_of_titles(texts)
        tokens = [torch.tensor(window, device=self.head.weight.device) for window in windows]
        padding = self.encoder.config.pad_token_id or 0
        ids = pad_sequence(tokens, batch_first=True, padding_value=padding)
        mask = pad_sequence([*map(torch.ones_like, tokens)], batch_first=True)
        top = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        mean = (top * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        logits: Tensor = self.head(top[:, 0] if self._pooling == "first" else mean)
        return logits

    @torch.no_grad()
    def top_concepts(self, texts: Sequence[str], count: int) -> tuple[Tensor, Tensor]:
        """Return the highest softmax probabilities and their concepts."""
        probabilities = self(texts).softmax(dim=1).cpu()
        scores, concepts = probabilities.topk(min(count, probabilities.shape[1]))
        return scores, concepts

    def fit(
        self, terms: Sequence[Term], epochs: int, size: int, task: str, progress: Progress
    ) -> None:
        """Train every weight on `terms` in batches of `size`, reporting progress as `task`."""
        batches = [rows for _ in range(epochs) for rows in torch.randperm(len(terms)).split(size)]
        groups = [
            {"params": list(self.encoder.parameters()), "lr": _ENCODER_LR},
            {"params": list(self.head.parameters()), "lr": _HEAD_LR},
        ]
        optimizer = torch.optim.AdamW(groups, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 1 - n / len(batches))
        for rows in track(batches, task, progress):
            batch = [terms[row] for row in rows.tolist()]
            with mixed_training(self.head.weight.device, True):
                logits = self([term.text for term in batch])
            targets = torch.tensor([term.concept for term in batch], device=logits.device)
            if not (loss := functional.cross_entropy(logits.float(), targets)).isfinite():
                raise TrainingError("The loss is not finite. Try another --seed or --backbone.")
            loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()


def train_paper_form(inputs: TrainingInputs) -> Tensors:
    """Pre-train on the ontology, fine-tune on the examples, or both, as the mode says."""
    settings, encoder, ontology, examples, progress = inputs
    with torch.random.fork_rng():
        torch.manual_seed(settings.seed)
        model = Classifier(encoder, len(ontology.concepts)).train()
        if settings.mode != "fine-tune":
            epochs = settings.epochs or max(1, _PRETRAIN_EPOCHS // len(ontology.languages))
            model.fit(ontology.terms, epochs, _PRETRAIN_BATCH, "pre-training", progress)
        if settings.uses_examples:
            epochs = settings.epochs or _FINETUNE_EPOCHS[settings.mode]
            model.fit(examples, epochs, _FINETUNE_BATCH, "fine-tuning", progress)
    return dict(model.state_dict())
