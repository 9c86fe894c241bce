"""The topics that members' regular expressions match, kept up with the cluster's topics."""

import asyncio
import logging
from collections.abc import Iterable
from weakref import WeakValueDictionary

from kbroker.controller.image import MetadataImage
from kbroker.group_coordinator.consumer.group import ConsumerGroup, Found, ResolvedRegex
from kbroker.patterns.matcher import RegexMatcher
from kbroker.protocol.errors import ApiError, Error

logger = logging.getLogger(__name__)

_MAX_CACHED_PATTERNS = 256


class TopicPatterns:
    def __init__(self, image: MetadataImage, matcher: RegexMatcher) -> None:
        self._image = image
        self._matcher = matcher
        self._cache: Found = {}
        # When a topic appears, all members ask at once, and all but the first can use the cache.
        self._matching: WeakValueDictionary[tuple[str, bool], asyncio.Lock] = WeakValueDictionary()

    def stale(self, group: ConsumerGroup | None, new_pattern: str | None) -> set[str]:
        known = group.matches if group else {}
        patterns = {*(group.patterns if group else ()), *([new_pattern] if new_pattern else ())}
        return {pattern for pattern in patterns if not self._is_fresh(known.get(pattern))}

    async def find(self, patterns: Iterable[str], group: ConsumerGroup | None) -> Found:
        found = {}
        for pattern in patterns:
            version = self._image.topics_version
            is_in_use = group is not None and pattern in group.patterns
            try:
                found[pattern] = await self._find(pattern, is_in_use)
            except ApiError as refusal:
                if not group or not is_in_use or refusal.code != Error.INVALID_REGULAR_EXPRESSION:
                    raise
                # A new topic's name made it too costly. That must not stop the whole group.
                logger.warning("group %r keeps its topics: %s", group.id, refusal.message)
                old = group.matches.get(pattern)
                found[pattern] = ResolvedRegex(version, old.names if old else frozenset())
        return found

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
