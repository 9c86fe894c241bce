"""A component that is imported and built on first use, which keeps start-up short."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Lazy(Generic[T]):
    def __init__(self, build: Callable[[], T]) -> None:
        self._build = build
        self.built: T | None = None

    def __call__(self) -> T:
        if self.built is None:
            self.built = self._build()
        return self.built
