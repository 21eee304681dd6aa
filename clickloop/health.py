"""What a role's loop tells its probes and its log."""

import logging
import time

logger = logging.getLogger(__name__)

STALLED_SECONDS = 120


class Health:
    def __init__(self) -> None:
        self.trouble: str | None = "starting"  # why the role is not ready
        self._last_beat = time.monotonic()
        self._logged: str | None = None

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._last_beat < STALLED_SECONDS

    def beat(self) -> None:
        """The loop has come round, whether or not it could work."""
        self._last_beat = time.monotonic()

    def report(self, trouble: str | None) -> None:
        """Say what is wrong now, if anything. Only changes are logged."""
        self.trouble = trouble
        if trouble != self._logged:
            logger.log(logging.ERROR if trouble else logging.INFO, trouble or "working again")
            self._logged = trouble
