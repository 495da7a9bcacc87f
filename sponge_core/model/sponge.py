"""The whole model: one frozen encoder, competing input subnetworks, and a head for each site."""

from typing import Self

from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.errors import InputError
from sponge_core.model.backbone import Backbone, load_backbone
from sponge_core.model.encoder import Encoder, FrozenLayers
from sponge_core.model.folder import ModelFiles
from sponge_core.model.head import Head
from sponge_core.model.inputs import InputSubnetworks
from sponge_core.model.tensors import fill, to_bytes
from sponge_core.model.whitening import Whitening
from sponge_core.settings import ModelSettings

GENESIS_HEAD = "genesis"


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
        return Head(self.settings, len(self.labels)).to(self.backbone.device)

    def branch(self, name: str) -> Head:
        """Add a copy of the newest head as `name`. It replaces an earlier head of that name.

        Past `most_heads`, the oldest after the genesis's goes.
        """
        head = self.blank_head()
        head.load_state_dict(self.heads[self.newest].state_dict())
        self.heads.pop(name, None)
        self.heads[name] = head
        if (most := self.settings.most_heads) and len(self.heads) > 1 + most:
            del self.heads[list(self.heads)[1]]
        return head
