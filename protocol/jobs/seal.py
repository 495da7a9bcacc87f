"""The seal: a salted hash of a clinic's notes, to show if two results came from the same notes.

A seal covers all of the notes and labels at once, so no note or patient can be looked up in it. It
can confirm only a guess of the whole set, word for word, as a reproducible result already can. It
cannot have a secret key, since a node that is set up anew keeps nothing but the notes.
"""

import hashlib

from protocol.records import canonical_json

SEAL_PATTERN = r"[0-9a-f]{16}"


def seal_of(fingerprint: str, authority_key: str, study_name: str, clinic: str) -> str:
    """Return the seal of the notes with this `fingerprint`. It differs in every study."""
    salt = canonical_json([authority_key, study_name, clinic])
    return hashlib.scrypt(fingerprint.encode(), salt=salt, n=2**14, r=8, p=1, dklen=8).hex()
