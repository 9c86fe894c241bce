"""Results as one chart: how many times better each broker is than the other."""

import itertools

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

COLOURS = {"kbroker": "#2a72b5", "Kafka": "#d9822b", "level": "#a0a0a0"}


def draw(results, path):
    sections = [list(s) for _, s in itertools.groupby(results, lambda result: result.setup)]
    heights = [len(section) for section in sections]
    figure = Figure(figsize=(9, 1 + 0.3 * sum(heights) + 0.4 * len(heights)), layout="constrained")
    panels = figure.subplots(len(sections), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, section in zip(panels, sections, strict=True):
        _draw_section(panel, section)

    advantages = [result.advantage for result in results]
    axis = panels[-1]
    # A log scale gives "twice as good" and "twice as bad" bars of one length.
    axis.set_xscale("log")
    axis.set_xlim(min(*advantages, 0.5) / 2, max(*advantages, 2) * 2)
    axis.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.xaxis.set_minor_locator(NullLocator())
    axis.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _times(value)))
    figure.supxlabel("Left: Kafka is better. Right: kbroker is better. Grey: the rounds overlap.")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def _draw_section(panel, results):
    bars = panel.barh(
        [result.figure.title for result in results],
        [result.advantage - 1 for result in results],
        left=1,
        height=0.65,
        color=[COLOURS[result.winner] for result in results],
    )
    panel.bar_label(bars, [_times(result.advantage) for result in results], padding=3)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.set_ylim(len(results) - 0.5, -0.5)
    panel.set_title(results[0].setup.title, loc="left", fontsize=11, fontweight="bold")
    panel.spines[["top", "right", "left"]].set_visible(False)
    panel.tick_params(left=False)


def _times(advantage):
    return f"{float(f'{max(advantage, 1 / advantage):.2g}'):g}\N{MULTIPLICATION SIGN}"
