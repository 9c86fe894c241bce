"""Results as Markdown tables, padded so that they read as well in a terminal."""

import itertools
import statistics


def tables(results):
    """One table for each setup, by its title."""
    sections = itertools.groupby(results, lambda result: result.setup)
    return {setup.title: _table(setup.title, list(section)) for setup, section in sections}


def own_table(title, found):
    """`found` has the rounds' values by line and column."""
    names = list(dict.fromkeys(name for columns in found.values() for name in columns))
    lines = [[line, *(spread(c[n]) if n in c else "" for n in names)] for line, c in found.items()]
    return _padded([[title, *names], *lines])


def number(value):
    """Three significant digits, and no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def _table(title, results):
    names = list(results[0].rounds)
    compared = {"kbroker", "Kafka"} <= set(names)
    lines = [[title, *names, *(["kbroker / Kafka", "Better"] if compared else [])]]
    for result in results:
        cells = [result.figure.label]
        cells += [spread(result.rounds[name]) for name in names]
        if compared:
            cells += [number(result.ratio), result.winner]
        lines.append(cells)
    return _padded(lines)


def _padded(lines):
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)


def spread(values):
    if len(values) == 1:
        return number(values[0])
    return f"{number(statistics.median(values))} ({number(min(values))} to {number(max(values))})"
