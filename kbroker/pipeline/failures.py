"""Turns a JVM's stack trace into a one-line error."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from kbroker.pipeline.errors import PipelineError

log = logging.getLogger("kbroker.pipeline")

_EXCEPTION_LINE = re.compile(r"\b(\w*(?:Exception|Error)): (?=(.+))")
_QUERY_IDS = re.compile(r"\[STREAM_FAILED\] Query .*? terminated with exception: ")
_NO_BROKER = "Timed out waiting for a node assignment"
_MAX_CAUSE_CHARS = 400


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except (Py4JError, PySparkException) as error:
        log.debug("Spark's error:", exc_info=True)
        cause = root_cause(error)
        if _NO_BROKER in cause:
            cause = "the broker no longer answers: start it, then run this again"
        raise PipelineError(f"{doing} failed: {cause}") from error


def root_cause(error: Exception) -> str:
    text = _QUERY_IDS.sub("", str(error)).strip()
    lines = _EXCEPTION_LINE.findall(text)
    cause = "{1} ({0})".format(*lines[-1]) if lines else text.partition("\n")[0]
    return cause[:_MAX_CAUSE_CHARS]
