"""What two spellings of a term have in common. None of it needs torch."""

import re
import unicodedata

_ASIDES = re.compile(r"[(\[].*?[)\]]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_ASCII_WORDS = re.compile("[a-zA-Z0-9]+")


def fold_spelling(text: str) -> str:
    """Its words, in lower case and with no accents. Empty if it has no letter or digit."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    if plain.isascii():
        return " ".join(_ASCII_WORDS.findall(plain))
    # The marks of other scripts are parts of their words.
    kept = (c if c.isalnum() or unicodedata.category(c)[0] == "M" else " " for c in plain)
    return " ".join("".join(kept).split())


def shortenings(title: str) -> set[str]:
    """Folded: itself, itself with no asides, and that up to its first comma, as people write."""
    plain = _ASIDES.sub("", title)
    return {fold_spelling(one) for one in (title, plain, re.split(r"[,;]", plain)[0])} - {""}
