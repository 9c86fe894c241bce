"""Regular expression subscriptions (KIP-848), resolved again whenever the topics change."""

import asyncio
import logging
from collections.abc import Callable, Set
from weakref import WeakValueDictionary

from kbroker.controller.image import MetadataImage
from kbroker.group_coordinator.consumer.metadata import ConsumerGroupMetadata
from kbroker.group_coordinator.group import ResolvedRegex, ResolvedRegexes
from kbroker.patterns.matcher import RegexMatcher
from kbroker.protocol.errors import ApiError, Error
from kbroker.system.bulk import filter_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

TopicFilter = Callable[[str], bool]  # Whether the client may describe the topic.
_MAX_CACHED_PATTERNS = 256


class TopicPatterns:
    def __init__(self, image: MetadataImage, matcher: RegexMatcher) -> None:
        self._image = image
        self._matcher = matcher
        self._cache: ResolvedRegexes = {}
        # When a topic appears, all members ask at once, and all but the first can use the cache.
        self._matching: WeakValueDictionary[tuple[str, bool], asyncio.Lock] = WeakValueDictionary()

    def stale(self, group: ConsumerGroupMetadata | None, new_pattern: str | None) -> set[str]:
        known = group.matches if group else {}
        patterns = {*(group.patterns if group else ()), *([new_pattern] if new_pattern else ())}
        return {pattern for pattern in patterns if not self._is_fresh(known.get(pattern))}

    async def resolve(
        self, patterns: Set[str], group: ConsumerGroupMetadata | None, may_see: TopicFilter
    ) -> ResolvedRegexes:
        """Each pattern's topics, among those that the client may describe."""
        resolved, pacer = {}, Pacer()
        for pattern in patterns:
            version = self._image.topics_version
            is_in_use = group is not None and pattern in group.patterns
            try:
                version, names = await self._find(pattern, is_in_use)
            except ApiError as error:
                if not group or not is_in_use or error.code != Error.INVALID_REGULAR_EXPRESSION:
                    raise
                # A new topic's name made the pattern too costly. That must not stop the group.
                logger.warning("group %r keeps its topics: %s", group.id, error.message)
                names = old.names if (old := group.matches.get(pattern)) else frozenset()
            visible = await paced(filter_in_steps(may_see, names), pacer=pacer)
            resolved[pattern] = ResolvedRegex(version, frozenset(visible))
            await pacer.breathe()
        return resolved

    async def _find(self, pattern: str, is_in_use: bool) -> ResolvedRegex:
        async with self._matching.setdefault((pattern, is_in_use), asyncio.Lock()):
            matches = self._cache.get(pattern)
            if matches is None or not self._is_fresh(matches):
                version, names = self._image.topics_version, list(self._image.topics)
                names = await self._matcher.matching(pattern, names, is_in_use=is_in_use)
                matches = ResolvedRegex(version, frozenset(names))
                if len(self._cache) >= _MAX_CACHED_PATTERNS:
                    self._cache.clear()
                self._cache[pattern] = matches
            return matches

    def _is_fresh(self, matches: ResolvedRegex | None) -> bool:
        return matches is not None and matches.topics_version == self._image.topics_version
