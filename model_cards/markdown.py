"""Keeps users' text as text in a card."""

import re


def as_markdown_text(text: str) -> str:
    """The template escapes HTML; this does the same for Markdown."""
    return re.sub(r"([\\`*_\[\]!|#~$])", r"\\\1", " ".join(text.split()))
