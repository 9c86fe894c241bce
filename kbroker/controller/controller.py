"""The controller's write path: a decision returns records, which are stored and then applied."""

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

_MAX_TOPICS_AT_ONCE = 64  # A larger entry lets the loop run between subscribers.

Item = TypeVar("Item")
Plan = TypeVar("Plan")
Decision = Callable[[MetadataImage], Sequence[MetadataRecord] | Steps[list[MetadataRecord]]]
Subscriber = Callable[[list[TopicImage]], Awaitable[None]]


class Controller:
    """Every broker has one, and any may commit. The store accepts an entry only from a writer that
    has read all earlier entries, so a paused or disconnected broker can do no harm."""

    def __init__(self, store: MetadataStore, copy: MetadataStore | None = None) -> None:
        """Each entry is written to `copy` before it is applied, so the store can be rebuilt."""
        self.image = MetadataImage()
        # Told if a committed entry cannot be applied, since memory then differs from the store.
        self.on_failure: Callable[[Exception], None] = lambda _: None
        self._store = store
        self._copy = copy
        self._outage: StoreUnavailableError | None = None
        self._committing = asyncio.Lock()
        self._subscribers: list[Subscriber] = []

    @property
    def has_shared_store(self) -> bool:
        return self._store.is_shared

    async def load_copy(self) -> list[TopicImage]:
        assert self._copy
        return await self._apply_tail(await self._copy.read_from(0), is_new=False)

    async def catch_up(self) -> list[TopicImage]:
        """Returns the topics that the new records touch, deleted ones included. After it raises
        `StoreUnavailableError`, commits fail at once until it succeeds again."""
        async with self._committing:
            with self._tracking_outage():
                touched = await self._catch_up()
            if self._outage:
                logger.info("the metadata store is back")
                self._outage = None
            return touched

    def subscribe(self, subscriber: Subscriber) -> None:
        """The subscriber gets the topics that each entry created, changed or removed. The next
        entry waits for it, so a deleted topic's folders are gone before the name is reused."""
        self._subscribers.append(subscriber)

    async def commit(self, decide: Decision) -> None:
        """Stores and applies the records that `decide` returns. `decide` must change nothing,
        because it runs again if another writer came first. It may be written as steps; the image
        does not change during their pauses."""
        async with self._committing:
            try:
                if self._outage:
                    raise StoreUnavailableError(*self._outage.args)
                with self._tracking_outage():
                    await self._commit(decide)
            except StoreUnavailableError as error:
                message = f"The cluster's metadata cannot be changed now: {error}."
                raise ApiError(Error.REQUEST_TIMED_OUT, message) from error
            except OSError as error:
                logger.error("cannot store metadata: %s", error)
                message = f"The broker cannot store metadata: {error.strerror or error}."
                raise ApiError(Error.KAFKA_STORAGE_ERROR, message) from error

    async def refresh(self) -> None:
        """Brings the image up to date with everything that any broker has committed."""
        await self.commit(lambda _: [])

    async def commit_each(
        self,
        items: Sequence[Item],
        plan: Callable[[Item, MetadataImage, list[Plan]], Plan | Steps[Plan]],
        records_of: Callable[[Plan], Iterable[MetadataRecord]],
    ) -> list[Plan | ApiError]:
        """Commits a request's items as one entry, except those for which `plan` raises. `plan` also
        gets the plans of the earlier items, which the image does not show yet."""
        outcomes: list[Plan | ApiError] = []

        def decide(image: MetadataImage) -> Steps[list[MetadataRecord]]:
            outcomes.clear()
            plans: list[Plan] = []
            for item in items:
                try:
                    plans.append((yield from as_steps(plan(item, image, plans))))
                    outcomes.append(plans[-1])
                except ApiError as error:
                    outcomes.append(error)
                yield None
            records: list[MetadataRecord] = []
            for each in plans:
                records += yield from list_in_steps(records_of(each), COSTLY_ITEMS)
                yield None
            return records

        await self.commit(decide)
        return outcomes

    async def save_snapshot(self) -> None:
        """Call it only once the subscribers have handled every entry. Raises `OSError`."""
        async with self._committing:
            await self._save_snapshot()

    async def _save_snapshot(self) -> None:
        image = self.image
        await self._store.save_snapshot(image.position, await paced(image.snapshot_in_steps()))

    async def _commit(self, decide: Decision) -> None:
        store, image = self._store, self.image
        if store.is_shared:
            await self._catch_up()  # Otherwise an error could rest on a stale image.
        while records := await paced(as_steps(decide(image))):
            await paced(check_entry(image.metadata_version, records))
            # The snapshot comes first, so that it holds only entries that subscribers have handled.
            if self._subscribers and store.wants_snapshot():
                await self._save_snapshot()
            if await store.append(image.position, records):
                await self._apply_tail(StoreTail([list(records)], image.position + 1))
                return
            await self._catch_up()

    async def _catch_up(self) -> list[TopicImage]:
        touched = []
        while True:
            tail = await self._store.read_from(self.image.position)
            touched += await self._apply_tail(tail)
            if not tail.has_more:
                return touched

    async def _apply_tail(self, tail: StoreTail, *, is_new: bool = True) -> list[TopicImage]:
        all_touched, pacer = [], Pacer()
        for number, records in enumerate(tail.entries):
            end = tail.end - len(tail.entries) + number + 1
            is_snapshot = tail.starts_with_snapshot and not number
            if is_new:
                await self._write_copy(end, records, is_snapshot)
            try:
                all_touched += await self._apply_entry(end, records, is_snapshot, pacer)
            except Exception as error:
                self.on_failure(error)
                raise
        return all_touched

    async def _apply_entry(
        self, end: int, records: list[MetadataRecord], is_snapshot: bool, pacer: Pacer
    ) -> list[TopicImage]:
        image = self.image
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
        return touched

    async def _write_copy(self, end: int, records: list[MetadataRecord], is_snapshot: bool) -> None:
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
    def _tracking_outage(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailableError as error:
            if not self._outage and self._subscribers:
                logger.warning("leaders and metadata stay as they are for now: %s", error)
            self._outage = error
            raise
