"""ICD-10-CM's alphabetical indexes as tables, in which a row only qualifies the rows above it."""

from collections.abc import Iterator, Mapping, Sequence

_BEHAVIOURS = {
    "malignantprimary": "malignant",
    "malignantsecondary": "secondary malignant",
    "cainsitu": "in situ",
    "benign": "benign",
    "uncertainbehavior": "of uncertain behavior",
    "unspecifiedbehavior": "of unspecified behavior",
}


def is_index(names: Sequence[str]) -> bool:
    """`names` are plain."""
    return {"level", "term", "nonessmodif"} <= set(names)


class IndexReader:
    """It must be given the rows in the book's order."""

    def __init__(self) -> None:
        self._above: list[str] = []

    def phrases(self, row: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Each code of the row, with its whole phrase."""
        level = int(row["level"]) if row["level"].strip().isdecimal() else 0
        del self._above[level:]
        phrase = " ".join([*self._above, row["term"]])
        # "Neoplasm, neoplastic" is one word in two forms.
        self._above.append(row["term"].partition(", ")[0])
        for column, behaviour in {"code": "", **_BEHAVIOURS}.items():
            if code := row.get(column, "").strip().rstrip("-."):
                yield code, f"{phrase}, {behaviour}" if behaviour else phrase
