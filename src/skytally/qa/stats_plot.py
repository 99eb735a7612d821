"""RSVLM-QA's figure 2: the share and the number of pairs of each type."""

from pathlib import Path

from matplotlib.ticker import MaxNLocator

from skytally.core.figures import drawing
from skytally.qa.stats import Stats


def plot_types(stats: Stats, path: Path) -> None:
    names = [name.capitalize() for name in stats.types]
    pairs = [one.pairs for one in stats.types.values()]
    colours = [f"C{index}" for index in range(len(names))]
    with drawing(path, (11, 4)) as figure:
        shares, numbers = figure.subplots(1, 2)
        # The shares are in a legend, where those of thin slices can't overlap.
        slices = shares.pie(pairs, colors=colours, startangle=90, counterclock=False)[0]
        percents = [f"{one.percent:.1f}%" for one in stats.types.values()]
        labels = [f"{name} {percent}" for name, percent in zip(names, percents, strict=True)]
        shares.legend(slices, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        shares.set_title("Share of pairs")
        numbers.bar_label(numbers.bar(names, pairs, color=colours), fmt="{:,.0f}", padding=2)
        numbers.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        numbers.yaxis.set_major_formatter("{x:,.0f}")
        numbers.tick_params(axis="x", labelsize=9)
        numbers.margins(y=0.1)
        numbers.set_title(f"Number of pairs, of {stats.total.pairs:,}")
