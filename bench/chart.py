#!/usr/bin/env python3
"""Draws what `race.py --json` wrote: chart.py RACE.json CHART.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def lead(row: dict[str, dict]) -> tuple[float, str]:
    """The fastest peer's time over tenrace's, and that peer."""
    milliseconds, peer = min((result["ms"], engine) for engine, result in row.items() if engine != "tenrace")
    return milliseconds / row["tenrace"]["ms"], peer


if __name__ == "__main__":
    rows = json.loads(Path(sys.argv[1]).read_text())
    leads = sorted((*lead(row), model) for model, row in rows.items() if "tenrace" in row)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tenrace"})
    figure, axes = plt.subplots(figsize=(7.5, 1 + len(leads) / 4), layout="constrained")
    colors = ["#3b6ea5" if ratio >= 1 else "#b5533c" for ratio, *_ in leads]
    bars = axes.barh([model for *_, model in leads], [ratio - 1 for ratio, *_ in leads], left=1, color=colors)
    axes.bar_label(bars, [f"{ratio:.2f}× {peer}" for ratio, peer, _ in leads], padding=4)
    axes.set(
        xscale="log",
        xlim=(min(0.8, leads[0][0] / 4), 4 * leads[-1][0]),
        xlabel="the fastest peer's time over tenrace's",
    )
    ticks = [tick for tick in (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20) if tick >= leads[0][0] / 2]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})
