"""The routes for groups and queues."""

from datetime import datetime
from typing import Any

from kbroker.client import groups
from kbroker.client.dead_letters import LetterRange
from kbroker.config import times
from kbroker.controller.image import OFFSETS_TOPIC, MetadataImage
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.request_context import RequestContext, checked, fields_of, number
from kbroker.rpc.router import TopicPartition
from kbroker.views import group_status, lag_diagnosis, offset_reset, queues

Json = dict[str, Any]

_ENDS = {"earliest": offset_reset.EARLIEST, "latest": offset_reset.LATEST}
_TARGETS = {"to", "offset", "shift_by", "offsets"}
_MAX_WATCH_S = 30


async def list_groups(context: RequestContext) -> object:
    return {
        "groups": await group_status.group_list(context.cluster),
        "share_groups": await group_status.group_list(context.cluster, shared=True),
        **_missing_groups(context.image),
    }


async def describe_group(context: RequestContext) -> object:
    return await group_status.group_detail(context.cluster, context.named("group"))


async def explain_group(context: RequestContext) -> object:
    watch_s = context.parameter("watch", number(0, _MAX_WATCH_S))
    return await lag_diagnosis.explain(
        context.cluster,
        context.named("group"),
        lag_diagnosis.WATCH_S if watch_s is None else watch_s,
    )


async def reset_group(context: RequestContext) -> object:
    body = await context.body(
        to=str,
        offset=int,
        shift_by=object,
        offsets=list,
        topics=list,
        partitions=list,
        execute=bool,
    )
    name, execute = context.named("group"), body.get("execute", False)
    if len(_TARGETS & body.keys()) != 1:
        choice = '"to" (earliest, latest or a time), "offset", "shift_by" or "offsets"'
        raise HttpError(400, f"give either {choice}")
    if "offsets" in body:
        if body.get("topics") or body.get("partitions"):
            raise HttpError(400, '"offsets" names its own topics and partitions')
        moves = _moves(body["offsets"])
        return await offset_reset.reset_exactly(context.cluster, name, moves, execute=execute)
    return await offset_reset.reset(
        context.cluster,
        name,
        _target(body),
        [checked(each, str, "a topic") for each in body.get("topics", ())],
        [checked(each, int, "a partition") for each in body.get("partitions", ())],
        execute=execute,
    )


async def delete_group(context: RequestContext) -> object:
    await groups.delete(context.cluster, name := context.named("group"))
    return {"deleted": name}


async def list_queues(context: RequestContext) -> object:
    return await queues.status(context.cluster) | _missing_groups(context.image)


async def redrive(under_way: set[str], context: RequestContext) -> object:
    """Two redrives of a group at once would both send the same letters."""
    name, body = context.named("group"), await context.body(execute=bool, letters=list)
    letters = list(map(_letter_range, body["letters"])) if "letters" in body else None
    cluster, now_ms = context.cluster, context.clock.now_ms()
    if not body.get("execute"):
        return await queues.redrive(cluster, name, now_ms, execute=False, letters=letters)
    if name in under_way:
        raise HttpError(409, "this group's dead letters are being sent back already")
    under_way.add(name)
    try:
        return await queues.redrive(cluster, name, now_ms, execute=True, letters=letters)
    finally:
        under_way.remove(name)


def _missing_groups(image: MetadataImage) -> Json:
    """No broker lists the groups of a leaderless partition of the offsets topic."""
    topic = image.topics.get(OFFSETS_TOPIC)
    is_short = topic and any(each.leader < 0 for each in topic.partitions)
    return {"missing_coordinator": True} if is_short else {}


def _target(body: Json) -> int | datetime | offset_reset.Shift:
    if "offset" in body:
        return int(body["offset"])
    if "shift_by" in body:
        if type(body["shift_by"]) is not int:
            raise HttpError(400, "shift_by must be a whole number")
        return offset_reset.Shift(body["shift_by"])
    try:
        return _ENDS[body["to"]] if body["to"] in _ENDS else times.moment(body["to"])
    except ValueError as error:
        raise HttpError(400, str(error)) from None


def _moves(rows: list[object]) -> dict[TopicPartition, Json]:
    kinds: dict[str, type] = {"topic_version": str, "old": object, "change": object}
    moves = {}
    for each in rows:
        row = fields_of(each, "an entry of offsets", topic=str, partition=int, new=object, **kinds)
        checked(row.get("new"), int, "offset")
        if row.get("old") is not None:
            checked(row["old"], int, "offset")
        moves[_place(row)] = row
    if not moves or len(moves) < len(rows):
        raise HttpError(400, "offsets must name at least one partition, and none twice")
    return moves


def _letter_range(entry: object) -> LetterRange:
    row = fields_of(
        entry, "an entry of letters", topic=str, partition=int, start=object, end=object
    )
    start, end = (checked(row.get(name), int, "offset") for name in ("start", "end"))
    return LetterRange(*_place(row), start, end)


def _place(row: Json) -> TopicPartition:
    return checked(row.get("topic"), str, "topic"), checked(row.get("partition"), int, "partition")
