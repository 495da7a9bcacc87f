"""The SPONGE model. `Sponge.forward` scores a note, for training, prediction and explanation.

- A note's *encoding* is the output of the frozen backbone's layers below the adapters.
- An *input subnetwork* runs its adapter, *whitens* (decorrelates) the result with two lower layers,
  and projects it to a unit vector ψ for each token. Several compete for a note (`routing.py`).
- A *head* is one clinic's classifier. Its *lens*, a square matrix, fits ψ to the clinic's language.
- For each category a head has Γ competing *output subnetworks*, or *outputs*. Each pools ψ by
  attention, and measures the distance to its *prototype* vector (`heads/prototype.py`).
- A head's logit is bias + scale·(0.9 − least distance), calibrated by a slope and a shift. *Hydra*
  joins several heads, by default as their logits' mean. `inference/predictor.py` applies a named
  clinic's own calibration too, and then the sigmoid that gives a probability.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from sponge_core.backbone.encoder import Encoding, Whitening
from sponge_core.backbone.loading import MODULE_CREATION_LOCK, Backbone, load_pinned_backbone
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.model.files import ModelFiles
from sponge_core.model.heads.base import Head, to_logits
from sponge_core.model.long_notes import LongNote
from sponge_core.model.methods import get_method
from sponge_core.model.routing import draw_outputs, draw_subnetwork, rank_subnetworks, voting_tokens
from sponge_core.model.settings import ModelSettings
from sponge_core.model.subnetworks import InputSubnetworks, TopAdapters, WholeBackbone
from sponge_core.tensor_files import load_tensors_into, tensors_to_bytes

GENESIS_HEAD = "genesis"


class NoteInput:
    """A note's encoding and the positions of the `tokens` to read: by default, all of its text.

    It also keeps what `Sponge.forward` computes, so that scoring the note with other heads repeats
    no work. Make a new one after the weights change.
    """

    def __init__(self, encoding: Encoding, tokens: Tensor | None = None) -> None:
        self.encoding = encoding
        self.tokens = encoding.text_tokens() if tokens is None else tokens
        self.routing_sample: Tensor | None = None
        self.token_vectors: dict[int, Tensor] = {}
        self.distances: dict[tuple[Head, int], Tensor] = {}
        self.long: LongNote | None = None


class TrainingChoices(NamedTuple):
    """What training adds to a forward pass: how far to explore, and which logits the loss needs."""

    exploration: float
    """From 0, where the best subnetworks win, to 1, where winners are drawn from them all."""
    random: np.random.Generator
    loss_categories: Callable[[Tensor], Tensor]
    """Chooses the categories of the loss, given the logits `[categories]` of them all."""


class NoteScores(NamedTuple):
    """The result of a forward pass. Outputs are numbered through all heads, Γ to each head."""

    logits: Tensor
    """`[categories]`. In training, only the loss's `categories` have a logit and an output."""
    categories: Tensor
    subnetwork: int
    """The input subnetwork that won the note."""
    outputs: Tensor
    """`[categories]`: each category's winning output. Unless exploring, that is the nearest."""
    distances: Tensor
    """`[outputs, categories]`: how far the note is from every prototype."""


class Sponge:
    """A frozen backbone, competing input subnetworks, and a head for each clinic that trained it.

    Baselines are `Sponge`s too, with other heads. It is no `nn.Module`, since its backbone is
    shared and each other part is stored in a file of its own.
    """

    def __init__(
        self, settings: ModelSettings, backbone: Backbone, labels: LabelSpace, titles: Titles
    ) -> None:
        """Make a model with a blank whitening and no head."""
        backbone.require_fit(settings)
        self.settings = settings
        self.backbone = backbone
        self.labels = labels
        self.titles = titles
        columns = settings.dimensions if settings.features == "whitened" else 0
        self.whitening = Whitening(backbone.hidden, columns).to(backbone.device)
        kind = TopAdapters if backbone.can_cache(settings) else WholeBackbone
        with MODULE_CREATION_LOCK:
            self.inputs: InputSubnetworks = kind(backbone, self.whitening, settings)
        self.encoder = self.inputs.encoder
        self.heads: dict[str, Head] = {}  # By name, the newest last.

    def forward(
        self,
        note: NoteInput,
        heads: Sequence[Head],
        training: TrainingChoices | None = None,
        subnetwork: int | None = None,
    ) -> NoteScores:
        """Score an encoded note with one head, or with several heads together (Hydra).

        `training` takes one head, and gives logits whose gradients reach the winners alone. A
        `subnetwork` that is given takes the place of routing.
        """
        # 1. Route the note to one input subnetwork.
        if subnetwork is None:
            ranking = self.route(note, heads)
            subnetwork = ranking[0]
            if training:
                subnetwork = draw_subnetwork(ranking, training.exploration, training.random)

        # 2. That subnetwork turns each token into a vector ψ: `[tokens, width]`.
        long = self._as_long(note)  # A long note takes steps 2 and 3 one section at a time.
        if not long and (training or subnetwork not in note.token_vectors):
            with torch.set_grad_enabled(training is not None):
                vectors = self.inputs.token_vectors(note.encoding, note.tokens, subnetwork)
            note.token_vectors[subnetwork] = vectors

        # 3. Each head applies its lens, and measures each prototype's distance: `[Γ, categories]`.
        for head in heads:
            if not training and (head, subnetwork) in note.distances:
                continue
            if long:
                measured = long.distances(head, subnetwork)
            else:
                with torch.set_grad_enabled(training is not None):
                    psi = head.apply_lens(note.token_vectors[subnetwork])
                with torch.no_grad():
                    measured = head.distances(psi[None], head.every_category)[0]
            note.distances[head, subnetwork] = measured
        head_distances = [note.distances[head, subnetwork] for head in heads]
        distances = torch.cat(head_distances)

        # 4. In each head, a category's nearest prototype gives its logit. Then the heads join.
        nearest, outputs = distances.min(dim=0)
        categories = heads[0].every_category
        if training:
            (head,) = heads
            categories = training.loss_categories(to_logits(nearest, head.bias, head.scale))
            outputs = draw_outputs(distances, training.exploration, training.random)[categories]
            # Step 3 kept no gradients of the distances, so the winners' are measured again.
            rows = head.rows(outputs, categories)
            logits = long.training_logits(head, subnetwork, rows) if long else head(psi, rows)
        else:
            logits = self._join_heads(heads, head_distances, nearest)
        return NoteScores(logits, categories, subnetwork, outputs, distances)

    @torch.no_grad()
    def route(self, note: NoteInput, heads: Sequence[Head]) -> list[int]:
        """Return the input subnetworks, ranked by the votes of the note's likeliest categories.

        The newest head chooses the categories. Each votes for the subnetwork that brings a sample
        of the note's tokens nearest to one of its prototypes, in any head.
        """
        if len(self.inputs) == 1:
            return [0]
        if note.routing_sample is None and (long := self._as_long(note)):
            note.routing_sample = long.routing_sample()
        elif note.routing_sample is None:
            tokens = voting_tokens(note.tokens, self.settings.voters)
            note.routing_sample = self.inputs.all_token_vectors(note.encoding, tokens)
            if not self.settings.voters:  # The sample is then the whole note.
                note.token_vectors.update(enumerate(note.routing_sample))
        samples = [head.apply_lens(note.routing_sample) for head in heads]
        voting = heads[-1].voters(samples[-1], self.settings.voters)
        distances = [head.distances(psi, voting) for head, psi in zip(heads, samples, strict=True)]
        return rank_subnetworks(torch.cat(distances, dim=1))

    @torch.no_grad()
    def saliency(self, note: NoteInput, head: Head, subnetwork: int, row: int) -> Tensor:
        """Return how much each token speaks for a row of `head`, after `forward` on the note."""
        if long := self._as_long(note):
            return long.saliency(head, subnetwork, row)
        return head.saliency(head.apply_lens(note.token_vectors[subnetwork]), row)

    def _as_long(self, note: NoteInput) -> LongNote | None:
        """Return the reader of a note that is too long to go through the model at once."""
        if note.long is None and self.encoder.is_long(note.encoding):
            note.long = LongNote(self.inputs, note.encoding, note.tokens)
        return note.long

    @torch.no_grad()
    def _join_heads(
        self, heads: Sequence[Head], head_distances: list[Tensor], nearest: Tensor
    ) -> Tensor:
        """Return the heads' mean logits, or with `hydra: nearest` those of any head's nearest."""
        if self.settings.hydra == "merged" or len(heads) == 1:
            pairs = zip(heads, head_distances, strict=True)
            return _mean([head.calibrated(distances.amin(dim=0)) for head, distances in pairs])
        # With the heads' mean bias and scale, no head wins by its clinic's base rates.
        bias, scale = _mean([head.bias for head in heads]), _mean([head.scale for head in heads])
        return to_logits(nearest, bias, scale)

    def heads_to_score(self, name: str | None) -> dict[str, Head]:
        """Return the head `name`, or Hydra's heads for None.

        Merged Hydra skips the genesis head, since every clinic's head already starts from it.
        """
        if name:
            return {name: self.heads[name]}
        skipped = GENESIS_HEAD if self.settings.hydra == "merged" else None
        return {key: head for key, head in self.heads.items() if key != skipped} or self.heads

    @property
    def newest_head(self) -> str:
        """The name of the head that was trained last."""
        return next(reversed(self.heads))

    def blank_head(self) -> Head:
        """Return a new, untrained head of the method's kind, which is not yet among `heads`."""
        kind = get_method(self.settings.method).head()
        with MODULE_CREATION_LOCK:
            return kind(self.settings, len(self.labels), self.inputs.width).to(self.backbone.device)

    def add_head(self, name: str) -> Head:
        """Add a copy of the newest head as `name`, in the place of any earlier head of that name.

        Past `most_heads`, the oldest head after the genesis head is dropped.
        """
        head = self.blank_head()
        head.load_state_dict(self.heads[self.newest_head].state_dict())
        self.heads.pop(name, None)
        self.heads[name] = head
        if self.settings.most_heads and len(self.heads) > 1 + self.settings.most_heads:
            del self.heads[list(self.heads)[1]]
        return head

    def trained_tensors(self, head: Head) -> list[nn.Parameter]:
        """Return the tensors that training changes, in the input subnetworks and in `head`."""
        tensors = (*self.inputs.tensors().values(), *head.parameters())
        return [tensor for tensor in tensors if tensor.requires_grad]

    @classmethod
    def from_files(cls, files: ModelFiles, backbone: str | None = None) -> Self:
        """Load a model. `backbone` is a name or folder to use instead of the one that it names."""
        name = backbone or files.settings.backbone
        frozen = load_pinned_backbone(name, files.backbone_pin, "the model")
        model = cls(files.settings, frozen, files.labels, files.titles)
        load_tensors_into(model.whitening.state_dict(), files.whitening, "whitening")
        load_tensors_into(model.inputs.tensors(), files.inputs, "input subnetworks' file")
        for head, content in files.heads.items():
            model.heads[head] = model.blank_head()
            load_tensors_into(model.heads[head].state_dict(), content, f"head '{head}'")
        return model

    def to_files(self) -> ModelFiles:
        """Return the model as the bytes that a checkpoint or an exported folder holds."""
        return ModelFiles(
            settings=self.settings,
            backbone_pin=self.backbone.files.pin,
            labels=self.labels,
            titles=self.titles,
            whitening=tensors_to_bytes(self.whitening.state_dict()),
            inputs=tensors_to_bytes(self.inputs.tensors()),
            heads={name: tensors_to_bytes(head.state_dict()) for name, head in self.heads.items()},
        )


def _mean(tensors: list[Tensor]) -> Tensor:
    return torch.stack(tensors).mean(dim=0)
