"""Who may call what."""

from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from hmac import compare_digest
from ipaddress import ip_address
from typing import Literal
from urllib.parse import urlsplit

from clickloop.errors import BadInput
from clickloop.settings import Settings

Access = Literal["anyone", "client", "monitor", "admin"]


class Refused(Exception):
    """A request that gets an error status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Guard:
    """Raises `BadInput` for settings that would open the API to the network without tokens."""

    def __init__(self, settings: Settings) -> None:
        if not is_loopback(settings.host) and not (settings.client_token and settings.admin_token):
            raise BadInput(
                f"to listen on {settings.host or 'every address'}, the API needs"
                " CLICKLOOP_CLIENT_TOKEN and CLICKLOOP_ADMIN_TOKEN"
            )
        tokens = {
            "client": settings.client_token,
            "monitor": settings.monitor_token,
            "admin": settings.admin_token,
        }
        self._tokens = {access: token.encode() for access, token in tokens.items() if token}
        self._local_host = b"localhost"

    def check(self, needed: Access, headers: Mapping[bytes, bytes]) -> None:
        """Raises `Refused`."""
        if needed == "anyone":
            return
        if not self._tokens:
            self._refuse_web_pages(headers)
            return
        given = _token(headers.get(b"authorization", b""), basic=needed == "client")
        held = [access for access, token in self._tokens.items() if compare_digest(token, given)]
        if not held:
            raise Refused(401, "send a valid token as `Authorization: Bearer TOKEN`")
        if held[0] not in (needed, "admin"):
            raise Refused(403, f"this needs the {needed} token")

    def _refuse_web_pages(self, headers: Mapping[bytes, bytes]) -> None:
        """A page can reach loopback from its own origin, or by pointing its own name there."""
        host = headers.get(b"host", self._local_host)
        if host != self._local_host:
            if not is_loopback(_host_name(host)):
                raise Refused(403, "without tokens, the API answers only to a loopback name")
            self._local_host = host
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site", b"none")
        if site not in (b"none", b"same-origin") or (origin and origin != b"http://" + host):
            raise Refused(403, "without tokens, the API does not answer other sites' pages")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _token(authorization: bytes, basic: bool) -> bytes:
    """A bearer token or, with `basic`, the user name, which is how a tracker sends its key."""
    scheme, _, given = authorization.partition(b" ")
    if basic and scheme.lower() == b"basic":
        with suppress(ValueError):
            return b64decode(given).removesuffix(b":")
    return given if scheme.lower() == b"bearer" else b""


def _host_name(header: bytes) -> str:
    try:
        return urlsplit(f"//{header.decode()}").hostname or ""
    except ValueError:
        return ""
