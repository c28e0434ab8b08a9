"""A dry run's estimate, as text."""

from typing import Any

from tqdm import tqdm


def format_estimate(estimate: dict[str, Any]) -> str:
    rows = [("", "time", "disk"), ("   reading the data", *_cells(estimate["data"]))]
    for number, stage in enumerate(estimate["stages"], 1):
        rows.append((f"{number:>2} {stage['name']}", *(("finished", "") if stage["finished"] else _cells(stage))))
    width = max(len(row[0]) for row in rows)
    table = "\n".join(f"{name:<{width}}  {time:>9}  {disk:>7}".rstrip() for name, time, disk in rows)
    time, disk, free = _duration(estimate["seconds"]), _size(estimate["bytes"]), _size(estimate["free_bytes"])
    return f"{table}\n\nThe run would take about {time}, and up to {disk} of the {free} free. Nothing was trained."


def _cells(cost: dict[str, Any]) -> tuple[str, str]:
    return _duration(cost["seconds"]), _size(cost["bytes"]) if cost["bytes"] else ""


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if (count := seconds / length) >= 1.5:
            return f"{count:.{int(count < 10)}f} {unit}"
    return f"{seconds:.0f} s"


def _size(count: int) -> str:
    return tqdm.format_sizeof(count, "B")
