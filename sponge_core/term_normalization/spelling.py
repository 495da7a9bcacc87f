"""Normalizing the spelling of terms, so that variants compare equal."""

import re
import unicodedata

_ASIDES = re.compile(r"[(\[].*?[)\]]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_ASCII_WORDS = re.compile("[a-zA-Z0-9]+")


def fold_spelling(text: str) -> str:
    """Return the text's words in lower case without accents, or "" if it has no letter or digit."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    if plain.isascii():
        return " ".join(_ASCII_WORDS.findall(plain))
    # In other scripts, combining marks are parts of words.
    kept = (c if c.isalnum() or unicodedata.category(c)[0] == "M" else " " for c in plain)
    return " ".join("".join(kept).split())


def title_variants(title: str) -> set[str]:
    """Return a title folded three ways: whole, without brackets, and also cut at a comma."""
    plain = _ASIDES.sub("", title)
    return {fold_spelling(text) for text in (title, plain, re.split(r"[,;]", plain)[0])} - {""}
