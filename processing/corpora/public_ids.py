"""The ids under which studies are published."""

import hashlib


def hashed_id(study: str) -> str:
    """A user's own id may be an accession number, or the path of an image that names the patient."""
    return f"study-{hashlib.sha256(study.encode(errors='replace')).hexdigest()[:20]}"
