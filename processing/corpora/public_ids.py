"""The ids under which studies are published."""

import hashlib
import re

_HASHED = re.compile(r"study-[0-9a-f]{20}")


def hashed_id(study: str) -> str:
    """A user's own id may be an accession number, or the path of an image that names the patient."""
    if _HASHED.fullmatch(study):  # downloaded splits can be trained on and published again
        return study
    return f"study-{hashlib.sha256(study.encode(errors='replace')).hexdigest()[:20]}"
