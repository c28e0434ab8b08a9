"""What every scorer asks of its input."""

from collections.abc import Iterable, Sequence

from cofe.processing.errors import InputError

MAX_REPORT_CHARACTERS = 100_000


def check_reports(reports: Iterable[str], name: str, expected: int | None = None) -> list[str]:
    """The reports as a list, if they are text and there are as many as the `expected` number of references."""
    if isinstance(reports, str):
        raise InputError(f"{name}: got one string; pass a list of reports")
    listed = list(reports)
    if expected is not None and len(listed) != expected:
        raise InputError(f"{len(listed)} {name} for {expected} references; give one for each reference")
    if not listed:
        raise InputError(f"{name}: there are no reports to score")
    for number, report in enumerate(listed, start=1):
        if not isinstance(report, str):
            raise InputError(f"{name}: report {number} is a {type(report).__name__}; give one string for each report")
        if len(report) > MAX_REPORT_CHARACTERS:
            raise InputError(
                f"{name}: report {number} has {len(report):,} characters and the limit is {MAX_REPORT_CHARACTERS:,}; "
                "check that each entry holds one report"
            )
    return listed


def name_some(names: Sequence[str]) -> str:
    """The first few names, for an error that must stay one short line."""
    listed = ", ".join(repr(name[:60]) for name in names[:5])
    return listed if len(names) <= 5 else f"{listed} and {len(names) - 5} more"
