"""The life of a server in a `with` block."""

from abc import ABC, abstractmethod
from typing import Self


class Server(ABC):
    """Runs inside its `with` block. A start that fails half-way leaves nothing running."""

    def __enter__(self) -> Self:
        try:
            self._first_start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abstractmethod
    def stop(self) -> None:
        """End whatever part of it is running."""

    @abstractmethod
    def _first_start(self) -> None:
        """Return once it serves."""
