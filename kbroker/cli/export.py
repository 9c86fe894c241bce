"""`kbroker export`: write a topic's records to a Parquet, CSV or JSON Lines file."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kbroker.cli.options import client_settings, resolve_bootstrap
from kbroker.cli.output import counted, print_note, report, size_text
from kbroker.cli.progress import ProgressLine
from kbroker.cli.run_client import Options, show_warnings
from kbroker.cli.schema_options import registry_url
from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.frames.extra import arrow_extra
from kbroker.frames.selection import select

_SOME_REJECTED = 3  # Unlike after a failure, the file is written.


def export(options: Options) -> int:
    with arrow_extra("'kbroker export'"):
        from kbroker.frames import exporting
        from kbroker.frames.topic_reader import TopicReader

    show_warnings()
    settings = client_settings(options)
    resolve_bootstrap(options, settings)
    times, offsets = (options.from_time, options.to_time), (options.from_offset, options.to_offset)
    selection = select(options.topic, options.partition, times, offsets, options.last_per_key)
    url = registry_url(options)
    registry = SchemaRegistryClient(url, settings) if url else None
    with _interrupted_when_stopped(), ProgressLine() as progress:
        records = TopicReader(selection, options.bootstrap, settings, progress.step("reading"))
        result = exporting.export(records, registry, options.file, progress.step("writing"))
    rejected_file = options.file + exporting.REJECTED_SUFFIX if result.rejected else None
    if rejected_file:
        print_note(
            f"{counted(result.rejected, 'record')} did not fit; see {rejected_file}. "
            f"The first is {result.first_rejection}"
        )
    counts = {"rows": result.rows, "bytes": result.bytes, "rejected": result.rejected}
    report(
        options,
        {"file": options.file, **counts, "rejected_file": rejected_file},
        f"Exported {counted(result.rows, 'row')} to {options.file} ({size_text(result.bytes)}).",
    )
    return _SOME_REJECTED if result.rejected and not options.allow_rejected else 0


@contextmanager
def _interrupted_when_stopped() -> Iterator[None]:
    """SIGTERM and a hang-up act as Ctrl-C does, so that the partial file is removed."""
    with ExitStack() as stack:
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) == signal.SIG_DFL:  # Under nohup, it is not.
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
