"""Keeps the image in step with the store, and commits decisions to both."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.metadata_version import check_entry
from kbroker.controller.records import MetadataRecord
from kbroker.controller.store import MetadataStore, StoreTail, StoreUnavailableError
from kbroker.errors import StartupError
from kbroker.protocol.errors import ApiError, Error
from kbroker.system.bulk import COSTLY_ITEMS, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, as_steps, paced

logger = logging.getLogger(__name__)

_MAX_TOPICS_AT_ONCE = 64  # After an entry of more, the loop may turn between subscribers.

Item = TypeVar("Item")
Plan = TypeVar("Plan")
Decision = Callable[[MetadataImage], Sequence[MetadataRecord] | Steps[list[MetadataRecord]]]
Subscriber = Callable[[list[TopicImage]], Awaitable[None]]


class Controller:
    """Every broker has one. Any may commit: the store takes an entry only from a writer that has
    seen all before it, so one that was paused or cut off can do no harm."""

    def __init__(self, store: MetadataStore, copy: MetadataStore | None = None) -> None:
        """Each entry goes to `copy` before it is acted on, so that the store can be rebuilt."""
        self.image = MetadataImage()
        self._store = store
        self._copy = copy
        self._absence: StoreUnavailableError | None = None
        self._committing = asyncio.Lock()
        self._subscribers: list[Subscriber] = []

    @property
    def has_shared_store(self) -> bool:
        return self._store.is_shared

    async def load_copy(self) -> list[TopicImage]:
        assert self._copy
        return await self._take(await self._copy.read_from(0), is_news=False)

    async def catch_up(self) -> list[TopicImage]:
        """Returns the topics that the new records touch, deleted ones included. Raises
        `StoreUnavailableError`, after which commits are refused at once until this succeeds."""
        async with self._committing:
            with self._noting_absence():
                touched = await self._catch_up()
            if self._absence:
                logger.info("the metadata store is back")
                self._absence = None
            return touched

    def subscribe(self, subscriber: Subscriber) -> None:
        """It gets the topics that each entry made, changed or removed. The next entry waits for
        it, so that a deleted topic's folders are gone before its name is used again."""
        self._subscribers.append(subscriber)

    async def commit(self, decide: Decision) -> None:
        """Stores and applies the records that `decide` returns. It reads the image and changes
        nothing, since it runs again if another writer came first. A long one is written as steps,
        and the image does not change during its pauses."""
        async with self._committing:
            try:
                if self._absence:
                    raise StoreUnavailableError(*self._absence.args)
                with self._noting_absence():
                    await self._commit(decide)
            except StoreUnavailableError as error:
                message = f"The cluster's metadata cannot be changed now: {error}."
                raise ApiError(Error.REQUEST_TIMED_OUT, message) from error
            except OSError as error:
                logger.error("cannot store metadata: %s", error)
                message = f"The broker cannot store metadata: {error.strerror or error}."
                raise ApiError(Error.KAFKA_STORAGE_ERROR, message) from error

    async def refresh(self) -> None:
        """The image then has all that was committed before, through any broker."""
        await self.commit(lambda _: [])

    async def commit_each(
        self,
        items: Sequence[Item],
        plan: Callable[[Item, MetadataImage, list[Plan]], Plan | Steps[Plan]],
        records_of: Callable[[Plan], Iterable[MetadataRecord]],
    ) -> list[Plan | ApiError]:
        """Commits the items of a request together, apart from those that `plan` refuses. It is
        also given the plans made before, which the image does not show yet."""
        outcomes: list[Plan | ApiError] = []

        def decide(image: MetadataImage) -> Steps[list[MetadataRecord]]:
            outcomes.clear()
            plans: list[Plan] = []
            for item in items:
                try:
                    plans.append((yield from as_steps(plan(item, image, plans))))
                    outcomes.append(plans[-1])
                except ApiError as refusal:
                    outcomes.append(refusal)
                yield None
            records: list[MetadataRecord] = []
            for each in plans:
                records += yield from list_in_steps(records_of(each), COSTLY_ITEMS)
                yield None
            return records

        await self.commit(decide)
        return outcomes

    async def _commit(self, decide: Decision) -> None:
        store, image = self._store, self.image
        if store.is_shared:
            await self._catch_up()  # Or a refusal could rest on an old image.
        while records := await paced(as_steps(decide(image))):
            await paced(check_entry(image.metadata_version, records))
            # Before the new entry, so that subscribers have acted on all that it sums up.
            if self._subscribers and store.wants_snapshot():
                await store.save_snapshot(image.position, await paced(image.snapshot_in_steps()))
            if await store.append(image.position, records):
                await self._take(StoreTail([list(records)], image.position + 1))
                return
            await self._catch_up()

    async def _catch_up(self) -> list[TopicImage]:
        touched = []
        while True:
            tail = await self._store.read_from(self.image.position)
            touched += await self._take(tail)
            if not tail.has_more:
                return touched

    async def _take(self, tail: StoreTail, *, is_news: bool = True) -> list[TopicImage]:
        image, all_touched, pacer = self.image, [], Pacer()
        for number, records in enumerate(tail.entries):
            end = tail.end - len(tail.entries) + number + 1
            is_snapshot = tail.starts_with_snapshot and not number
            if is_news:
                await self._keep_copy(end, records, is_snapshot)
            try:
                if is_snapshot and image.position:
                    records = await paced(image.changes_to(records), pacer=pacer)
                touched = await paced(image.apply_entry(records), pacer=pacer)
            except (LookupError, ValueError, TypeError, AttributeError) as error:
                raise StartupError(
                    f"entry {end} of the metadata does not fit those before it "
                    f"({type(error).__name__}); restore the metadata from a copy"
                ) from error
            image.position = end
            for subscriber in self._subscribers:
                await subscriber(touched)
                if len(touched) > _MAX_TOPICS_AT_ONCE:
                    await pacer.breathe()
            all_touched += touched
        return all_touched

    async def _keep_copy(self, end: int, records: list[MetadataRecord], is_snapshot: bool) -> None:
        if self._copy is None:
            return
        try:
            if is_snapshot:
                await self._copy.save_snapshot(end, records)
                return
            if self._subscribers and self._copy.wants_snapshot():
                await self._copy.save_snapshot(end - 1, await paced(self.image.snapshot_in_steps()))
            await self._copy.append(end - 1, records)
        except OSError as error:
            # A broker with a failing disk must still learn that it has lost its partitions.
            logger.error("the local copy of the metadata stops until a restart: %s", error)
            self._copy = None

    @contextmanager
    def _noting_absence(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailableError as error:
            if not self._absence and self._subscribers:
                logger.warning("leaders and metadata stay as they are for now: %s", error)
            self._absence = error
            raise
