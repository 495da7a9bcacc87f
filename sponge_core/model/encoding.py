"""What the frozen part of the model makes of a text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Encoding:
    """The tokens of one or more windows, end to end, in half precision.

    `state` `[tokens, hidden]` is what the lowest adapter takes in. `fixed` `[tokens, dimensions]`
    is the share of the whitened features that comes from layers below the adapters. `windows` gives
    each window's length, counting the special token at either end. If no layer is cached, `state`
    is the tokens' ids, and `fixed` has no columns.
    """

    state: Tensor
    fixed: Tensor
    windows: tuple[int, ...]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            torch.cat([part.state for part in parts]),
            torch.cat([part.fixed for part in parts]),
            tuple(length for part in parts for length in part.windows),
        )

    def apart(self) -> list["Encoding"]:
        """Each window on its own, without copying."""
        pieces = zip(self.state.split(self.windows), self.fixed.split(self.windows), strict=True)
        return [Encoding(state, fixed, (len(state),)) for state, fixed in pieces]

    def words(self) -> Tensor:
        """`[words]`: the positions of all tokens but the special ones."""
        ends = torch.tensor(list(accumulate(self.windows)))
        is_word = torch.ones(len(self.state), dtype=torch.bool)
        is_word[ends - 1] = False
        is_word[ends - torch.tensor(self.windows)] = False
        return is_word.nonzero()[:, 0]
