"""Puts a run's tables into docs/performance.md, each into the block that bears its title."""

import re
from pathlib import Path

from compat.bench import chart, machine
from compat.bench.row import Result
from compat.bench.rows import ROWS

PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"


def publish(tables, page=PAGE):
    """`tables` has a table and its number of rounds by title. Returns the chart's path."""
    text, described = page.read_text(), machine.describe()
    for title, (table, rounds) in tables.items():
        start, end = block(text, title).span(1)
        caption = f"Rounds: {rounds}. Measured on {described}."
        text = f"{text[:start]}\n{table}\n\n{caption}\n\n{text[end:]}"
    page.write_text(text)
    picture = page.with_name("bench.png")
    chart.draw(published_results(text), picture)
    return picture


def block(text, title):
    found = re.search(f"<!-- table: {re.escape(title)} -->\n(.*?)<!-- end -->", text, re.DOTALL)
    if found is None:
        raise LookupError(f"the page has no block for the table {title!r}")
    return found


def published_results(text):
    """The comparisons that the page holds, so that the chart also shows those of earlier runs."""
    results = []
    for row in ROWS:
        lines = [line.split("|")[1:] for line in block(text, row.setup.title)[1].splitlines()]
        cells = {line[0].strip(): line[1:3] for line in lines if line}
        for figure in row.figures:
            if found := cells.get(figure.label):
                rounds = dict(zip(("kbroker", "Kafka"), map(_numbers, found), strict=True))
                results.append(Result(row.setup, figure, rounds))
    return results


def _numbers(cell):
    """A median, a lowest and a highest value stand for all the rounds."""
    return [float(each.replace(",", "")) for each in re.findall(r"[\d.,]+(?:e-\d+)?", cell)]
