"""Finding the codes that a diagnosis's title refers to, and that nobody gave to the patient."""

import re

from sponge_core.codes.grammar import Tokens

_REFERRING_WORDS = re.compile(
    r"(?i)(?:^| )(?:see|see also|siehe|siehe auch|vgl|voir|véase|см|ex[ck]l|excludes[12]?"
    r"|excluding|except|außer|sauf|кроме|without|ohne)$"
)
_OF_A_RELATIVE = re.compile(r"(?i)(?:^| )(?:family history(?: of)?|fhx|familienanamnese)$")
_DAGGER_OR_ASTERISK = re.compile(r"[ ._-]*[†‡*+]")


def cross_references(tokens: Tokens) -> set[int]:
    """Return the places of the codes after words such as "see also", and of a title's pairs.

    ICD-10's titles name in brackets the codes that they may be paired with, each with a dagger or
    an asterisk: `G53.0* Postzoster neuralgia (B02.2†)`. Leaving those out gives a code the same
    label with its title as without.
    """
    first = next((token.kind for token in tokens if token.kind in ("code", "word")), None)
    places: set[int] = set()
    in_title = in_brackets = False
    for place, token in enumerate(tokens):
        if brackets := re.findall(r"[()]", token.lead):
            in_brackets = in_title and brackets[-1] == "("
        if token.kind == "word":
            # Where titles come before their codes, a code in brackets is the diagnosis itself.
            in_title = first == "code"
        elif token.kind == "code":
            words = " ".join(earlier.text for earlier in tokens[max(place - 3, 0) : place])
            goes_on = tokens.kind(place - 1) == "comma" and place - 2 in places
            if (
                _OF_A_RELATIVE.search(words)
                or (in_title and _REFERRING_WORDS.search(words))
                or (in_brackets and (goes_on or _is_paired(tokens, place)))
            ):
                places.add(place)
            else:
                in_title = False
    return places


def _is_paired(tokens: Tokens, place: int) -> bool:
    """Return whether a code has a dagger or an asterisk. A plus is a dagger unless it joins two."""
    signs = tokens.signs_after(place)
    joins = signs.strip() == "+" and tokens.kind(place + 1) == "code"
    return not joins and _DAGGER_OR_ASTERISK.match(signs) is not None
