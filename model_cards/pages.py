"""Renders the templates of pages and cards. Everything put into them is escaped."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader

from cofe.model_cards import scores_page, terminal
from cofe.model_cards.figures import grey_image
from cofe.model_cards.plain_words import corpus_name, listed, model_name, named


def render(template: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader("cofe.model_cards"), autoescape=True)
    environment.filters["grey_image"] = grey_image
    environment.globals.update(tables=terminal, scores=scores_page)
    environment.globals.update(model_name=model_name, named=named, listed=listed, corpus_name=corpus_name)
    return environment.get_template(template).render(**values)


def as_markdown_text(text: str) -> str:
    """The template escapes HTML; this does the same for Markdown."""
    return re.sub(r"([\\`*_\[\]!|#~$])", r"\\\1", " ".join(text.split()))
