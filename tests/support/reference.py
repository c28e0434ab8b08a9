"""As a program, writes docs/reference.md from the public names' signatures and docstrings."""

import inspect

from manual import ROOT

import cofe

PAGE = ROOT / "docs/reference.md"
OPENING = """\
<!-- Made by `python tests/support/reference.py`. To change an entry, edit its docstring. -->

# Python reference

These are the public names, each used as `cofe.NAME`. `help(cofe.NAME)` explains the arguments. Submodules are private.
"""


def signature(function):
    """Without the types, which would bury the names."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def entry(name, value):
    if not callable(value):
        return f"- **`{name}`** holds {', '.join(value)}, in that order."
    summary = " ".join(inspect.cleandoc(value.__doc__).partition("\n\n")[0].split())
    bases = [each for each in getattr(value, "__mro__", [object])[:-1] if not each.__module__.startswith("cofe.")]
    # A library's arguments change with its version, so they are left to its own documentation.
    form = f", a subclass of `{bases[0].__name__}`" if bases else f"`{signature(value)}`"
    return f"- **`{name}`**{form}<br>\n  {summary}"


def text():
    sections = {"Functions": [], "Classes": [], "Constants": []}
    for name in sorted(cofe.__all__, key=str.lower):
        value = getattr(cofe, name)
        kind = "Classes" if inspect.isclass(value) else "Functions" if callable(value) else "Constants"
        sections[kind].append(entry(name, value))
    return OPENING + "".join(f"\n## {kind}\n\n" + "\n".join(entries) + "\n" for kind, entries in sections.items())


if __name__ == "__main__":
    PAGE.write_text(text())
