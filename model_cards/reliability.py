"""The reliability plot of a model's finding probabilities."""

from typing import Any

from matplotlib.figure import Figure
from scipy.stats import binomtest

_TICKS = (0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1)


def reliability_plot(calibration: dict[str, Any]) -> Figure:
    """`calibration` is that part of metrics.json. Square-root axes give the small probabilities room."""
    figure = Figure(figsize=(4.2, 4), layout="constrained")
    axes = figure.add_subplot()
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for row in calibration["bins"]:
        interval = binomtest(round(row["observed"] * row["count"]), row["count"]).proportion_ci(method="wilson")
        place, height = row["predicted"] ** 0.5, row["observed"] ** 0.5
        axes.plot([place] * 2, [bound**0.5 for bound in interval], color="#2b6cb0")
        axes.plot(place, height, "o", color="#2b6cb0")
        axes.annotate(f"{row['count']:,}", (place, height), xytext=(5, -9), textcoords="offset points", fontsize=7)
    for set_ticks in (axes.set_xticks, axes.set_yticks):
        set_ticks([tick**0.5 for tick in _TICKS], [f"{tick:g}" for tick in _TICKS], fontsize=8)
    axes.set(xlabel="probability given", ylabel="share with the finding, and its 95% interval")
    axes.spines[["top", "right"]].set_visible(False)
    return figure
