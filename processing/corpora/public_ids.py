"""The ids under which studies are published."""

import hashlib
import re

_FILE_NAME = re.compile(r"[/\\]|\.(png|jpe?g|jp2|dcm|dicom|ima|tiff?|bmp|webp|gif|p[gnp]m)\b", re.IGNORECASE)


def public_id(study: str) -> str:
    """A table with no id column names each study by its image's path, which may name the patient: that is hashed."""
    if not _FILE_NAME.search(study):
        return study
    return f"study-{hashlib.sha256(study.encode(errors='replace')).hexdigest()[:20]}"
