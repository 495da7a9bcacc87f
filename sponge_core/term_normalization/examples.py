"""Terms with their right concepts."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from sponge_core.errors import InputError
from sponge_core.split_names import Split
from sponge_core.term_normalization.concepts import Concepts
from sponge_core.term_normalization.ontology import Term
from sponge_core.term_normalization.reader import TermReadOptions, read_terms
from sponge_core.term_normalization.spelling import fold_spelling

_CODES_NAMED = 10
_TRAIN_SHARE = 0.6
_RANDOM_SPLITS = 3


@dataclass(frozen=True, repr=False)
class Examples:
    terms: list[Term]
    splits: list[Split | None]
    lacking: dict[str, int]
    """The rows of each code that the ontology lacks. They are left out."""

    @classmethod
    def read(cls, path: Path, reading: TermReadOptions, concepts: Concepts) -> Self:
        rows = read_terms(path, reading, coded=True)
        whole = [row for row in rows if fold_spelling(row.term) and row.code]
        found = [(row, concepts.row_of(row.code)) for row in whole]
        lacking = dict(Counter(row.code for row, concept in found if concept is None).most_common())
        named = ", ".join(repr(code[:20]) for code in list(lacking)[:_CODES_NAMED])
        named += f" and {len(lacking) - _CODES_NAMED} more" * (len(lacking) > _CODES_NAMED)
        if not (kept := [(row, concept) for row, concept in found if concept is not None]):
            raise InputError(
                f"{path}: no row has a term and a code of the ontology"
                f"{f'. It has {named}' * bool(lacking)}. Check --ontology and --level."
            )
        log = logging.getLogger("sponge")
        if blank := len(rows) - len(whole):
            log.warning("%s: rows with no term or no code, left out: %d.", path, blank)
        if lacking:
            count = sum(lacking.values())
            log.warning(
                "%s: rows whose code the ontology lacks, left out: %d (%s).", path, count, named
            )
        terms = [Term(concept, row.term) for row, concept in kept]
        return cls(terms, [row.split for row, _ in kept], lacking)

    def of(self, *splits: Split | None) -> list[Term]:
        return [term for term, own in zip(self.terms, self.splits, strict=True) if own in splits]


def random_splits(terms: Sequence[Term], seed: int) -> list[tuple[list[Term], list[Term]]]:
    """The paper's three, of 60% to train on and 40% to test on."""
    if len(terms) < 5:
        raise InputError(f"There are {len(terms)} examples. Random splits need 5 or more.")
    random, cut = np.random.default_rng(seed), round(_TRAIN_SHARE * len(terms))
    orders = ([terms[n] for n in random.permutation(len(terms))] for _ in range(_RANDOM_SPLITS))
    return [(order[:cut], order[cut:]) for order in orders]
