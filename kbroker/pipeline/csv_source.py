"""Rows of CSV files as JSON objects. Every cell keeps its spelling, a number's too."""

import json
import logging
import re
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.file_sources import ORDER, check_key, first_where, place_in_input
from kbroker.pipeline.hadoop_paths import HadoopPath
from kbroker.pipeline.text_files import NOT_UTF8, Dialect, dialect_of

log = logging.getLogger("kbroker.pipeline")

# No leading zero, and few enough digits that any JSON reader keeps them. An exponent needs its
# sign, as 12E3 is more often a code.
_NUMBER = r"\A-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-][0-9]{1,2})?\z"
_CORRUPT = "_corrupt"
_END_BYTES = 4096
_ROWS_PER_TASK = 2**33  # In `monotonically_increasing_id`.


def read(
    spark: SparkSession,
    files: list[HadoopPath],
    key: str | None,
    delimiter: str | None,
    null: str | None,
    as_text: bool,
) -> tuple[DataFrame, int]:
    if delimiter is not None and len(delimiter) != 1:
        raise PipelineError(f"The delimiter must be one character, not {delimiter!r}")
    alike: dict[Dialect, list[HadoopPath]] = {}
    for file in files:
        if dialect := dialect_of(file, delimiter):
            alike.setdefault(dialect, []).append(file)
    if not alike:
        raise PipelineError(f"{files[0]} is empty: a CSV file needs a header row")
    names = _same_columns(alike)
    for dialect, group in alike.items():
        if dialect.title_rows:
            log.warning("%s: skipping what is above the header %.200r", group[0], dialect.columns)
    if number := next((name for name in names if re.fullmatch(r"-?[0-9.]+", name)), None):
        log.warning("%s: %r is taken for a column's name; is the header missing?", files[0], number)
    check_key(key, names)
    tables = [
        _table(spark, dialect, batch, names, null)
        for dialect, group in alike.items()
        # Title rows are dropped by their number, which Spark counts per task.
        for batch in ([[file] for file in group] if dialect.title_rows else [group])
    ]
    rows = reduce(DataFrame.union, tables)
    cells = [F.col(f"c{number}") for number in range(len(names))]
    count, is_number = _check_rows(rows, cells)
    # A delimiter at the end of each line makes a column without a name or a value.
    unnamed = frozenset.intersection(*(dialect.unnamed for dialect in alike))
    members = [
        F.concat(
            F.lit(f"{json.dumps(name, ensure_ascii=False)}:"),
            _json(cell, bool(bare) and not as_text),
        )
        for name, cell, bare in zip(names, cells, is_number, strict=True)
        if not (name in unnamed and bare is None)
    ]
    value = F.concat(F.lit("{"), F.concat_ws(",", *members), F.lit("}"))
    key_text = F.lit(None).cast("string") if key is None else cells[names.index(key)]
    return rows.select(key_text.alias("key"), value.alias("value"), *ORDER), count


def _same_columns(alike: dict[Dialect, list[HadoopPath]]) -> tuple[str, ...]:
    first, *others = alike
    for other in others:
        if differing := set(first.columns) ^ set(other.columns):
            raise PipelineError(
                f"Only one of {alike[first][0]} and {alike[other][0]} has the column "
                f"{min(differing)!r}: load them apart"
            )
    return first.columns


def _table(
    spark: SparkSession,
    dialect: Dialect,
    files: list[HadoopPath],
    names: tuple[str, ...],
    null: str | None,
) -> DataFrame:
    # By position, since a header may hold anything.
    positions = [f"c{names.index(name)}" for name in dialect.columns]
    rows = spark.read.csv(
        [file.literal for file in files],
        schema=", ".join(f"{name} STRING" for name in [*positions, _CORRUPT]),
        sep=dialect.delimiter,
        encoding=dialect.encoding,
        header=not dialect.title_rows,
        multiLine=True,
        escape='"',
        columnNameOfCorruptRecord=_CORRUPT,
        unescapedQuoteHandling="RAISE_ERROR",
        ignoreLeadingWhiteSpace=dialect.has_space_after_delimiter,
        lineSep="\n" if dialect.has_mixed_line_ends else None,
    ).select(*sorted(positions, key=lambda name: int(name[1:])), _CORRUPT, *place_in_input())
    if dialect.has_mixed_line_ends:
        last = F.regexp_replace(positions[-1], r"\r\z", "")
        rows = rows.withColumn(positions[-1], F.when(last != "", last))
    rows = rows.withColumn("_ends_in_lines", F.col(positions[-1]).rlike(r"[\r\n]"))
    if dialect.title_rows:
        rows = rows.where(F.col("_row") % _ROWS_PER_TASK > dialect.title_rows)
    rows = rows.where(F.concat_ws("", *positions).rlike(r"\S"))
    return rows if null is None else rows.replace(null, None, positions)


def _check_rows(rows: DataFrame, cells: list[Column]) -> tuple[int, list[bool | None]]:
    """Counts the rows, refuses a faulty one, and finds the columns that hold only numbers.

    A column without any value gives None.
    """
    whole_row = F.concat_ws(",", *cells)
    per_file = rows.groupBy("_file").agg(
        F.count(F.lit(1)).alias("rows"),
        first_where(F.col(_CORRUPT).isNotNull(), F.col(_CORRUPT)).alias("uneven"),
        first_where(whole_row.contains("\ufffd"), whole_row).alias("mangled"),
        F.max_by("_ends_in_lines", "_row").alias("may_be_open"),
        *(F.bool_and(cell.rlike(_NUMBER)).alias(f"n{n}") for n, cell in enumerate(cells)),
    )
    count, uneven, mangled, may_be_open, *is_number = per_file.agg(
        F.coalesce(F.sum("rows"), F.lit(0)),
        F.min("uneven"),
        F.min("mangled"),
        F.collect_list(F.when(F.col("may_be_open"), F.col("_file"))),
        *(F.bool_and(f"n{n}") for n in range(len(cells))),
    ).collect()[0]
    # Spark takes the end of a file for the end of a quoted field, with all rows that it swallowed.
    for file in (HadoopPath(rows.sparkSession, unquote(uri)) for uri in may_be_open):
        if not file.read_end(_END_BYTES).rstrip(b"\0\t\r\n ").endswith(b'"'):
            raise PipelineError(
                f"{file} has a quote that is never closed, or mixes line endings: correct it"
            )
    if uneven:
        raise PipelineError(
            f"{uneven['_file']} has a row without the header's {len(cells)} fields, "
            f"{uneven.text!r}: correct it, and quote fields that hold the delimiter or a quote"
        )
    if mangled:
        raise PipelineError(f"{mangled['_file']} {NOT_UTF8}; see the row {mangled.text!r}")
    return count, is_number


def _json(cell: Column, is_number: bool) -> Column:
    if is_number:
        return F.coalesce(cell, F.lit("null"))
    in_array = F.to_json(F.array(cell))
    return in_array.substr(F.lit(2), F.length(in_array) - 2)
