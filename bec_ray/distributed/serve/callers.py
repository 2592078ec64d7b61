"""Who may call the server."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from bec_ray.distributed.serve.messages import Refused


def check_caller(headers: Headers, token: str | None) -> None:
    if token is not None:
        given = headers.get("authorization", "").encode("latin-1")
        if not hmac.compare_digest(given, f"Bearer {token}".encode()):
            raise Refused(401, "Give the server's token, as `Authorization: Bearer TOKEN`.")
        return
    # With no token, any site that the user's browser has open could otherwise call us.
    host, origin = headers.get("host", "localhost"), headers.get("origin")
    if origin not in (None, f"http://{host}") or not _names_loopback(host):
        raise Refused(403, "Without a token, only this machine's own page may call the server.")


def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
