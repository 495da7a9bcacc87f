"""A typed view of the few model settings that code outside `sponge_core` must read."""

from collections.abc import Mapping
from typing import Self

from pydantic import ConfigDict, NonNegativeInt, ValidationError

from protocol.errors import RefusedError
from protocol.records import Record


class ModelSummary(Record):
    """The settings by which a coordinator checks results and a node decides whether to train.

    Studies, jobs and manifests carry all model settings as plain JSON, because only `sponge_core`
    can validate them and the coordinator never imports it.
    """

    model_config = ConfigDict(extra="ignore")

    method: str = "sponge"
    epochs: int | None = None
    adapters: NonNegativeInt = 1
    projections: NonNegativeInt = 1
    prototypes: NonNegativeInt = 1
    most_heads: NonNegativeInt = 0

    @classmethod
    def of(cls, settings: Mapping[str, object]) -> Self:
        """Read the summary from a study's `model`, or from a job's or a manifest's `settings`."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            problem = error.errors()[0]
            raise RefusedError(
                f"The model setting '{problem['loc'][0]}' is wrong: {problem['msg']}."
            ) from None

    @property
    def subnetworks(self) -> int:
        """Count the input subnetworks: one for each pair of an adapter and a projection."""
        return (self.adapters or 1) * (self.projections or 1)
