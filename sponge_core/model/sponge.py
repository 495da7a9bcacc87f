"""The whole model: a backbone, competing input subnetworks, and a head for each site."""

from typing import Self

from torch import nn

from sponge_core.backbone.loading import Backbone, load_backbone
from sponge_core.backbone.whitening import Whitening
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.errors import InputError
from sponge_core.model.files import ModelFiles
from sponge_core.model.heads.base import Head
from sponge_core.model.methods import get_method
from sponge_core.model.settings import ModelSettings
from sponge_core.model.subnetworks.base import InputSubnetworks
from sponge_core.model.subnetworks.top_adapters import TopAdapters
from sponge_core.model.subnetworks.whole_backbone import WholeBackbone
from sponge_core.tensor_files import load_tensors_into, tensors_to_bytes

GENESIS_HEAD = "genesis"


class Sponge:
    """Every method is one of these, with its own kind of head."""

    def __init__(
        self,
        settings: ModelSettings,
        backbone: Backbone,
        labels: LabelSpace,
        titles: Titles,
        whitening: Whitening | None = None,
        inputs: type[InputSubnetworks] | None = None,
    ) -> None:
        """With no `whitening` it has a blank one, and with no `inputs` those that fit."""
        backbone.require_fit(settings)
        self.settings = settings
        self.backbone = backbone
        self.labels = labels
        self.titles = titles
        columns = settings.dimensions if settings.features == "whitened" else 0
        self.whitening = (whitening or Whitening(backbone.hidden, columns)).to(backbone.device)
        inputs = inputs or (TopAdapters if backbone.caches(settings) else WholeBackbone)
        self.inputs = inputs(backbone, self.whitening, settings)
        self.encoder = self.inputs.encoder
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
        model = cls(settings, frozen, files.labels, files.titles)
        load_tensors_into(model.whitening.state_dict(), files.whitening, "whitening")
        load_tensors_into(model.inputs.tensors(), files.inputs, "input subnetworks' file")
        for head, content in files.heads.items():
            model.heads[head] = model.blank_head()
            load_tensors_into(model.heads[head].state_dict(), content, f"head '{head}'")
        return model

    def to_files(self) -> ModelFiles:
        return ModelFiles(
            settings=self.settings,
            backbone_digest=self.backbone.files.digest,
            labels=self.labels,
            titles=self.titles,
            whitening=tensors_to_bytes(self.whitening.state_dict()),
            inputs=tensors_to_bytes(self.inputs.tensors()),
            heads={name: tensors_to_bytes(head.state_dict()) for name, head in self.heads.items()},
        )

    @property
    def newest(self) -> str:
        return next(reversed(self.heads))

    def blank_head(self) -> Head:
        kind = get_method(self.settings.method).head()
        return kind(self.settings, len(self.labels), self.inputs.width).to(self.backbone.device)

    def trained_tensors(self, head: Head) -> list[nn.Parameter]:
        every = (*self.inputs.tensors().values(), *head.parameters())
        return [tensor for tensor in every if tensor.requires_grad]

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
