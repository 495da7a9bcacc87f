"""The whole model: one frozen encoder, competing input subnetworks, and a head for each site."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.errors import InputError
from sponge_core.model.backbone import Backbone, load_backbone
from sponge_core.model.encoder import Encoder, FrozenLayers
from sponge_core.model.encoding import Encoding
from sponge_core.model.folder import ModelFiles
from sponge_core.model.head import Head, logits
from sponge_core.model.inputs import InputSubnetworks
from sponge_core.model.tensors import fill, to_bytes
from sponge_core.model.whitening import Whitening
from sponge_core.model.winners import Winner, choose
from sponge_core.settings import ModelSettings


class Verdict(NamedTuple):
    logits: Tensor
    """`[categories]`"""
    winner: Winner


class Sponge:
    def __init__(
        self,
        settings: ModelSettings,
        backbone: Backbone,
        labels: LabelSpace,
        titles: Titles,
        whitening: Whitening,
    ) -> None:
        backbone.require_fit(settings)
        self.settings = settings
        self.backbone = backbone
        self.labels = labels
        self.titles = titles
        self.whitening = whitening.to(backbone.device)
        self.encoder = Encoder(FrozenLayers(backbone, settings), self.whitening)
        self.inputs = InputSubnetworks(backbone, self.whitening, settings)
        self.heads: dict[str, Head] = {}
        """By name, the newest last."""

    @classmethod
    def from_files(cls, files: ModelFiles, backbone: str | None = None) -> Self:
        """`backbone` is a name or folder to load instead of the one that the model names."""
        settings = files.settings
        name = backbone or settings.backbone
        frozen = load_backbone(name)
        if frozen.files.digest != files.backbone_digest:
            raise InputError(
                f"The backbone {name} has the weights {frozen.files.digest[:12]}, but the model "
                f"was trained on {files.backbone_digest[:12]}. Use a copy of that one."
            )
        whitening = Whitening(frozen.hidden, settings.dimensions)
        fill(whitening.state_dict(), files.whitening, "whitening")
        model = cls(settings, frozen, files.labels, files.titles, whitening)
        fill(model.inputs.tensors(), files.inputs, "input subnetworks' file")
        for head, content in files.heads.items():
            model.heads[head] = model.blank_head()
            fill(model.heads[head].state_dict(), content, f"head '{head}'")
        return model

    def to_files(self) -> ModelFiles:
        return ModelFiles(
            settings=self.settings,
            backbone_digest=self.backbone.files.digest,
            labels=self.labels,
            titles=self.titles,
            whitening=to_bytes(self.whitening.state_dict()),
            inputs=to_bytes(self.inputs.tensors()),
            heads={name: to_bytes(head.state_dict()) for name, head in self.heads.items()},
        )

    @property
    def newest(self) -> str:
        return next(reversed(self.heads))

    def blank_head(self) -> Head:
        head = Head(self.settings.prototypes, len(self.labels), self.settings.dimensions)
        return head.to(self.backbone.device)

    def branch(self, name: str) -> Head:
        """Add a copy of the newest head as `name`. It replaces an earlier head of that name."""
        head = self.blank_head()
        head.load_state_dict(self.heads[self.newest].state_dict())
        self.heads.pop(name, None)
        self.heads[name] = head
        return head

    @torch.no_grad()
    def distances(self, encoding: Encoding, heads: Sequence[str]) -> dict[str, Tensor]:
        """`[subnetworks, Γ, categories]` for each of `heads`, over all of a note's words."""
        psi = self.inputs.every(encoding, encoding.words())
        return {name: self.heads[name].distances(psi) for name in heads}

    @torch.no_grad()
    def verdict(self, distances: Mapping[str, Tensor]) -> Verdict:
        """Let the heads in `distances` compete: one alone, or several as Hydra.

        Their output subnetworks compete as if they were one head's, by distance, and the winner is
        scored with the heads' mean bias and scale. So no head wins by its site's base rates.
        """
        heads = [self.heads[name] for name in distances]
        rivals = torch.cat(list(distances.values()), dim=1)
        winner = choose(rivals)
        bias = torch.stack([head.bias for head in heads]).mean(dim=0)
        scale = torch.stack([head.scale for head in heads]).mean()
        return Verdict(logits(rivals[winner.subnetwork].amin(dim=0), bias, scale), winner)
