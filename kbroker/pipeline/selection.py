"""Which topics a job reads."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from kbroker.pipeline.broker_link import BrokerLink, unknown_topics
from kbroker.pipeline.errors import PipelineError


def topic_list(topics: str | Iterable[str] | None) -> list[str]:
    names = topics.split(",") if isinstance(topics, str) else topics or ()
    return sorted({name.strip() for name in names} - {""})


class TopicSelection(NamedTuple):
    topics: list[str]
    pattern: str | None

    @classmethod
    def of(cls, topics: str | Iterable[str] | None, pattern: str | None) -> Self:
        names = topic_list(topics)
        if bool(names) == bool(pattern):
            raise PipelineError("Give either topics or a pattern")
        return cls(names, pattern or None)

    @property
    def options(self) -> dict[str, str]:
        if self.pattern:
            return {"subscribePattern": self.pattern}
        return {"subscribe": ",".join(self.topics)}

    def resolve(self, link: BrokerLink, *, may_be_empty: bool) -> list[str]:
        if not self.pattern:
            if missing := set(self.topics) - link.topics():
                raise unknown_topics(missing, link)
            return self.topics
        names = link.matching(self.pattern)
        if not (names or may_be_empty):
            raise PipelineError(f"No topic matches {self.pattern!r}: it must match a whole name")
        return names
