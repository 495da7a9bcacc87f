"""The paper's form: a linear layer over all concepts, and the whole encoder trained with it."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from sponge_core.backbone.hardware import mixed_training
from sponge_core.errors import TrainingError
from sponge_core.progress import Progress, track
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.ontology import Ontology, Term
from sponge_core.term_normalization.scorer import Scorer, Tensors
from sponge_core.term_normalization.settings import TermSettings

# The paper's table 2. Its epochs of pre-training are shared among the languages.
_PRETRAIN_EPOCHS, _PRETRAIN_BATCH = 30, 128
_EPOCHS = {"fine-tune": 10, "both": 3}
_FINETUNE_BATCH = 16
# It gives no rates.
_ENCODER_RATE, _HEAD_RATE = 5e-5, 1e-3


class _Classifier(nn.Module):
    def __init__(self, encoder: TermEncoder, concepts: int) -> None:
        super().__init__()
        self._tokenizer, self._first = encoder.layers.tokenizer, encoder.pooling == "first"
        self.encoder = copy.deepcopy(encoder.backbone.model).requires_grad_(True)
        self.head = nn.Linear(encoder.backbone.hidden, concepts, device=encoder.backbone.device)
        for tensor in self.head.parameters():
            nn.init.zeros_(tensor)

    def forward(self, texts: Sequence[str]) -> Tensor:
        device = self.head.weight.device
        own = [torch.tensor(one, device=device) for one in self._tokenizer.windows_of_titles(texts)]
        padding = self.encoder.config.pad_token_id or 0
        ids = pad_sequence(own, batch_first=True, padding_value=padding)
        mask = pad_sequence([*map(torch.ones_like, own)], batch_first=True)
        top = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        mean = (top * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        logits: Tensor = self.head(top[:, 0] if self._first else mean)
        return logits

    def fit(
        self, terms: Sequence[Term], epochs: int, size: int, task: str, progress: Progress
    ) -> None:
        batches = [rows for _ in range(epochs) for rows in torch.randperm(len(terms)).split(size)]
        groups = [
            {"params": list(self.encoder.parameters()), "lr": _ENCODER_RATE},
            {"params": list(self.head.parameters()), "lr": _HEAD_RATE},
        ]
        optimizer = torch.optim.AdamW(groups, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 1 - n / len(batches))
        for rows in track(batches, task, progress):
            batch = [terms[row] for row in rows.tolist()]
            with mixed_training(device := self.head.weight.device, True):
                logits = self([term.text for term in batch])
            targets = torch.tensor([term.concept for term in batch], device=device)
            if not (loss := functional.cross_entropy(logits.float(), targets)).isfinite():
                raise TrainingError("The loss is not finite. Try another --seed or --backbone.")
            loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()


class WholeEncoder(Scorer):
    def __init__(self, encoder: TermEncoder, concepts: int, tensors: Tensors) -> None:
        self._classifier = _Classifier(encoder, concepts).eval()
        self._classifier.load_state_dict(tensors)

    @classmethod
    def train(
        cls,
        settings: TermSettings,
        encoder: TermEncoder,
        ontology: Ontology,
        examples: Sequence[Term],
        progress: Progress,
    ) -> Tensors:
        with torch.random.fork_rng():
            torch.manual_seed(settings.seed)
            model = _Classifier(encoder, len(ontology.concepts)).train()
            if settings.mode != "fine-tune":
                epochs = settings.epochs or max(1, _PRETRAIN_EPOCHS // len(ontology.languages))
                model.fit(ontology.terms, epochs, _PRETRAIN_BATCH, "pre-training", progress)
            if settings.uses_examples:
                epochs = settings.epochs or _EPOCHS[settings.mode]
                model.fit(examples, epochs, _FINETUNE_BATCH, "fine-tuning", progress)
        return dict(model.state_dict())

    @torch.no_grad()
    def best(self, texts: Sequence[str], count: int) -> tuple[Tensor, Tensor]:
        chances = self._classifier(texts).softmax(dim=1).cpu()
        scores, concepts = chances.topk(min(count, chances.shape[1]))
        return scores, concepts
