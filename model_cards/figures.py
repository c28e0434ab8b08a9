"""Pictures for pages, as data URIs, so that a page is one file."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from cofe.evaluation.calibration import Calibration

# A panel is a title, and the log keys that it draws with the name of each.
Panel = tuple[str, Sequence[dict[str, Any]], dict[str, str]]
_TICKS = (0, 0.02, 0.1, 0.25, 0.5, 1)


def grey_image(pixels: np.ndarray) -> str:
    """`pixels` is [height, width], in 0..1."""
    file = io.BytesIO()
    Image.fromarray((pixels.clip(0, 1) * 255).round().astype(np.uint8)).save(file, "PNG")
    return _data_uri("image/png", file)


def curves(panels: Sequence[Panel]) -> dict[str, str]:
    """A chart for each panel that has anything logged. Each is an image of its own, which a phone need not shrink."""
    charts = {}
    for title, log, keys in panels:
        logged = {name: [entry for entry in log if key in entry] for key, name in keys.items()}
        if not any(logged.values()):
            continue
        figure = Figure(figsize=(3.4, 2.5), layout="constrained")
        axes = figure.add_subplot()
        for key, (name, entries) in zip(keys, logged.items(), strict=True):
            if entries:
                axes.plot(*([entry[each] for entry in entries] for each in ("epoch", key)), marker=".", label=name)
        axes.set_title(title, fontsize=10, loc="left")
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        charts[title] = svg_image(figure)
    return charts


def prototype_maps(maps: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """For each name its position weights [grid, grid], with a dot where its prototype [grid, grid] is true."""
    columns = min(len(maps), 6)
    rows = -(-len(maps) // columns)
    figure = Figure(figsize=(1.7 * columns, 1.9 * rows), layout="constrained")
    for number, (name, (weights, positions)) in enumerate(maps.items(), start=1):
        axes = figure.add_subplot(rows, columns, number)
        axes.imshow(weights, cmap="magma", vmin=0, interpolation="none")
        down, across = positions.nonzero()
        axes.scatter(across, down, s=1000 / weights.size, color="cyan", edgecolors="black", linewidths=0.3)
        axes.set_title(f"{name} ({positions.sum()})", fontsize=8)
        axes.set_axis_off()
    return figure


def reliability_plot(calibration: Calibration) -> Figure:
    """Square-root axes give the small probabilities room."""
    from scipy.stats import binomtest  # slow to import

    figure = Figure(figsize=(3.6, 3.6), layout="constrained")
    axes = figure.add_subplot()
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for row in calibration["bins"]:
        interval = binomtest(round(row["observed"] * row["count"]), row["count"]).proportion_ci(method="wilson")
        place, height = row["predicted"] ** 0.5, row["observed"] ** 0.5
        axes.plot([place] * 2, [bound**0.5 for bound in interval], color="#2b6cb0")
        axes.plot(place, height, "o", color="#2b6cb0")
        axes.annotate(f"{row['count']:,}", (place, height), xytext=(5, -9), textcoords="offset points", fontsize=9)
    for set_ticks in (axes.set_xticks, axes.set_yticks):
        set_ticks([tick**0.5 for tick in _TICKS], [f"{tick:g}" for tick in _TICKS], fontsize=9)
    axes.set(xlabel="probability given", ylabel="share with the finding, and its 95% interval")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def svg_image(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", transparent=True, metadata={"Date": None})
    return _data_uri("image/svg+xml", file)


def _data_uri(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
