"""Commits one request's changes to ACLs, credentials or quotas."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, TypeVar

from kbroker.api.call import Call
from kbroker.controller.image import MetadataImage
from kbroker.controller.records import MetadataRecord
from kbroker.controller.security_image import SecurityImage
from kbroker.protocol.errors import ApiError
from kbroker.system.bulk import filter_in_steps, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced

Item = TypeVar("Item")
Result = TypeVar("Result")

ITEMS_PER_COMMIT = 200


async def commit_acls(
    items: Sequence[Item],
    restricts: Callable[[Item], bool],
    plan: Callable[[Item, SecurityImage, int], MetadataRecord],
    result_of: Callable[[Item, object], Result],
    call: Call,
) -> list[Result]:
    """Commits the restricting changes first. Between two commits, and after a failure, nobody
    can then do what neither the old ACLs nor the new ones allow."""
    threads, places = call.threads, range(len(items))
    order = await paced(filter_in_steps(lambda at: restricts(items[at]), places), threads)
    order += await paced(filter_in_steps(lambda at: not restricts(items[at]), places), threads)
    results: list[Any] = [None] * len(items)

    def note(place: int, outcome: object) -> None:
        results[place] = result_of(items[place], outcome)

    await commit_in_parts(order, lambda at, *state: plan(items[at], *state), note, call)
    return results


async def commit_in_parts(
    items: Sequence[Item],
    plan: Callable[[Item, SecurityImage, int], MetadataRecord],
    result_of: Callable[[Item, object], Result],
    call: Call,
    *,
    validate_only: bool = False,
) -> list[Result]:
    """`plan` is told how many earlier plans the image does not show yet. `result_of` gets each
    item's record or error. A long request makes several commits, so that it blocks no other."""
    results: list[Result] = []
    pacer, unapplied = Pacer(), 0

    def plan_one(item: Item, image: MetadataImage, plans: list[MetadataRecord]) -> MetadataRecord:
        return plan(item, image.security, unapplied + len(plans))

    for start in range(0, len(items), ITEMS_PER_COMMIT):
        part = items[start : start + ITEMS_PER_COMMIT]
        try:
            outcomes = await call.controller.commit_each(
                part, plan_one, lambda record: [] if validate_only else [record]
            )
        except ApiError as error:
            if not start:
                raise
            # The earlier parts are committed, so only the rest fails.
            rest = list_in_steps(map(result_of, items[start:], repeat(error)))
            return results + await paced(rest, call.threads, pacer)
        results += map(result_of, part, outcomes)
        if validate_only:
            unapplied += sum(not isinstance(each, ApiError) for each in outcomes)
        await pacer.breathe()
    return results
