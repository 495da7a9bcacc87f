"""Reading the letters and words that say how certain a code in the same cell is.

A mark is a letter that German records put after a code: A for ruled out, G for confirmed, V for
suspected and Z for past. L, R or B beside it gives the side.
"""

import re
from collections.abc import Iterable

from sponge_core.codes.grammar import Tokens
from sponge_core.codes.parsing import Code, normalize_code

# What follows an A that starts an English title, as in "A Fib".
_AFTER_ENGLISH_A = re.compile(
    r"(?i:fib\w*|flut\w*|tach|strep|v)|(?!links|rechts|beids)[a-zà-ÿ]{3,}"
)
_ENGLISH_SHORTHAND = {"RA": ("M05", "M06", "M08"), "AR": ("I06", "I35"), "AL": ("E85",)}
_BEFORE_A_DIAGNOSIS = re.compile(
    r"(?i)ausschl|verdacht|v\.|r/o|rule.out|sospecha|suspicion|kein|no evidence"
)
# The titles of these codes say "suspected" and "ruled out", and the codes still hold.
_OBSERVATIONS = ("Z03", "Z04", "Z05", "V29", "V71", "V89")
# Words that a grade follows, as in "Child (A)".
_LETTERED = re.compile(r"(?i)child|pugh|gold|stanford|type?|grade?|stage|stadium|group|gruppe")


def with_mark(code: Code, mark: str) -> Code:
    """Return a code with the certainty that a mark gives: A, G, V or Z."""
    return code._replace(ruled_out=True) if mark == "A" else code._replace(mark=mark)


def is_mark(tokens: Tokens, place: int, codes: dict[int, Code]) -> bool:
    """Return whether a lone letter is a mark on the last of `codes`, which are by their places."""
    text, last = tokens[place].text, next(reversed(codes), None)
    if last is None:
        return False
    between = {tokens.kind(p) for p in range(max(last + 1, place - 3), place)}
    is_listed = between == {"comma"} and tokens.kind(place + 1) == "comma"
    if between - {"mark"} and not is_listed:
        return _ends_a_title(tokens, place)
    if normalize_code(codes[last].text).startswith(_ENGLISH_SHORTHAND.get(text, ())):
        return False
    if tokens.kind(place + 1) in ("number", "date", "measure"):
        # In small letters it is a word, as in "E11.9 ab 2015".
        return text.isupper()
    if tokens.kind(place + 1) not in ("word", "mark"):
        return True
    following = tokens[place + 1]
    starts_title = following.lead in (" ", ". ") and _AFTER_ENGLISH_A.fullmatch(following.text)
    return not starts_title and (text.isupper() or following.kind == "mark")


def _ends_a_title(tokens: Tokens, place: int) -> bool:
    """Return whether a letter is a mark in brackets after a title, as in `J18.9 Pneumonie (A)`."""
    is_last = tokens.is_bracketed(place) and tokens.kind(place + 1) in ("comma", "code")
    is_grade = _LETTERED.fullmatch(tokens[place - 1].text)
    return is_last and tokens[place].text.isupper() and not is_grade


def with_certainty_words(tokens: Tokens, codes: dict[int, Code]) -> Iterable[Code]:
    """Return `codes`, each with the certainty that words such as "ruled out" in its title give."""
    if not (marked := dict(codes)):
        return ()
    titles_follow = not any(tokens.kind(p) == "word" for p in range(next(iter(marked))))
    last, current, for_next = next(reversed(marked)), None, ""
    for place, token in enumerate(tokens):
        if place in marked:
            current, mark, for_next = place, for_next, ""
        elif token.kind in ("ruled_out", "suspected"):
            mark = "A" if token.kind == "ruled_out" else "V"
            starts_title = not (titles_follow or place - 1 in marked)
            if place < last and (current is None or _is_about_next(tokens, place, starts_title)):
                for_next, mark = mark, ""
        else:
            continue
        if mark and current is not None:
            code = marked[current]
            if not normalize_code(code.text).startswith(_OBSERVATIONS):
                marked[current] = with_mark(code, mark)
    return marked.values()


def _is_about_next(tokens: Tokens, place: int, starts_title: bool) -> bool:
    """Return whether a word of certainty between two codes belongs to the second."""
    if tokens.kind(place + 1) == "comma" or tokens.is_bracketed(place):
        return False
    is_prefix = _BEFORE_A_DIAGNOSIS.match(tokens[place].text) is not None
    return starts_title or is_prefix or tokens.kind(place - 1) == "comma"
