"""Serves the last hour, of the topics and groups that the user may describe."""

from collections.abc import Callable, Iterable
from math import nan
from typing import Any

from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.history.sampler import HistorySampler
from kbroker.extensions.http.history.series import STEP_MS, Series, SeriesTable, summed
from kbroker.extensions.http.request_context import RequestContext
from kbroker.security.acls import Operation, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.system.steps import Steps, paced

Json = dict[str, Any]


async def throughput(sampler: HistorySampler, context: RequestContext) -> object:
    table, authorizer = sampler.throughput, context.authorizer
    if (name := context.parameter("topic", str)) is None:
        return await paced(_total(sampler, table, authorizer, authorizer.may_see))
    authorizer.require(Operation.DESCRIBE, Resource.TOPIC, name)
    if not (topic := context.image.topics.get(name)):
        raise HttpError(404, "there is no such topic")
    reply = await paced(_one(sampler, table, authorizer, name))
    return reply | {"untracked": True} if topic.is_internal else reply


async def lag(sampler: HistorySampler, context: RequestContext) -> object:
    table, authorizer = sampler.lag, context.authorizer

    def may_see(group: str) -> bool:
        return authorizer.may(Operation.DESCRIBE, Resource.GROUP, group)

    if (name := context.parameter("group", str)) is None:
        return await paced(_total(sampler, table, authorizer, may_see))
    authorizer.require(Operation.DESCRIBE, Resource.GROUP, name)
    return await paced(_one(sampler, table, authorizer, name))


def _one(
    sampler: HistorySampler, table: SeriesTable, authorizer: Authorizer, name: str
) -> Steps[Json]:
    series, end_ms = table.series.get(name), sampler.time_of(table.slot)
    is_hidden = series is not None and _has_hidden_topics(series, authorizer)
    rows = [series.values[::-1]] if series and not is_hidden else []
    is_untracked = series is None and table.is_full
    return (yield from _reply(end_ms, rows, untracked=is_untracked, hidden_topics=is_hidden))


def _total(
    sampler: HistorySampler,
    table: SeriesTable,
    authorizer: Authorizer,
    may_see: Callable[[str], bool],
) -> Steps[Json]:
    visible, hidden = list[Series](), list[Series]()
    for name, series in table.series.items() if authorizer.is_checked else ():
        if may_see(name):
            (hidden if _has_hidden_topics(series, authorizer) else visible).append(series)
        yield None
    whole = [table.total, table.missing_in_total]
    parts = [*visible, table.missing_in_series] if authorizer.is_checked else whole
    rows: list[Iterable[float]] = [each.values[::-1] for each in parts]
    if hidden:
        rows.append([nan] * max(len(each.values) for each in hidden))
    reply = yield from _reply(
        sampler.time_of(table.slot),
        rows,
        untracked=authorizer.is_checked and table.is_full,
        hidden_topics=bool(hidden),
    )
    return reply | {"filtered": authorizer.is_checked}


def _has_hidden_topics(series: Series, authorizer: Authorizer) -> bool:
    return authorizer.is_checked and not all(t and authorizer.may_see(t) for t in series.topics)


def _reply(end_ms: int, rows: Iterable[Iterable[float]], **flags: bool) -> Steps[Json]:
    values, partial = yield from summed(rows)
    return {"end_ms": end_ms, "step_ms": STEP_MS, "values": values, "partial": partial, **flags}
