"""Call a clickloop API."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

import msgspec
import urllib3

from clickloop.decisions import Decision
from clickloop.errors import BadInput, Unavailable
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.settings import Settings
from clickloop.state.edits import ItemEdit
from clickloop.state.replays import ReplayProgress

CONNECTIONS = 20


class ApiClient:
    """May be shared between threads. Uses the strongest token in the settings."""

    def __init__(self, url: str, settings: Settings) -> None:
        try:
            parsed = urllib3.util.parse_url(url)
            self._pool = urllib3.connection_from_url(url, maxsize=CONNECTIONS, timeout=60)
        except urllib3.exceptions.HTTPError:
            raise BadInput("--url takes an address such as http://127.0.0.1:8080") from None
        self.address = parsed.netloc or ""
        self._prefix = (parsed.path or "").rstrip("/")
        self._headers = {"content-type": "application/json"}
        if token := settings.admin_token or settings.client_token:
            self._headers["authorization"] = f"Bearer {token}"

    def recommend(self, slot: str, user: str) -> Decision:
        body = msgspec.json.encode({"slot": slot, "user": user})
        return msgspec.json.decode(self._call("POST", "/v1/recommend", body), type=Decision)

    def publish(self, events: Iterable[tuple[str, bytes]]) -> None:
        body = b"[%b]" % b",".join(event for _, event in events)
        if rejected := msgspec.json.decode(self._call("POST", "/v1/events", body))["rejected"]:
            raise BadInput(f"the API rejected {len(rejected)} events: {rejected[0]['reason']}")

    def edit_items(self, slot: str, edits: Sequence[ItemEdit], add: bool = True) -> None:
        path = "/v1/items" if slot == EVERY_SLOT else f"/v1/slots/{quote(slot, safe='')}/items"
        self._call("PUT", f"{path}?add={str(add).lower()}", msgspec.json.encode(edits))

    def replay_progress(self, name: str) -> ReplayProgress:
        answer = self._call("GET", f"/v1/replays/{name}", None)
        return msgspec.json.decode(answer, type=ReplayProgress)

    def status(self) -> Any:
        return msgspec.json.decode(self._call("GET", "/v1/status", None))

    def _call(self, method: str, path: str, body: bytes | None) -> bytes:
        try:
            response = self._pool.urlopen(
                method, self._prefix + path, body, self._headers, retries=False
            )
        except urllib3.exceptions.HTTPError:
            raise Unavailable(f"no API answers at {self.address}; is `clickloop up` on?") from None
        if response.status >= 300:
            said = " ".join(response.data[:300].decode(errors="replace").split())
            kind = Unavailable if response.status >= 500 else BadInput
            raise kind(f"the API at {self.address} answered {response.status}: {said}")
        return response.data
