"""Access control: the API key, and the `Host` and `Origin` headers."""

import hmac
import ipaddress
import os
from dataclasses import dataclass, field

from starlette.requests import Request

from earwitness.server.errors import ApiError


@dataclass(frozen=True)
class AccessPolicy:
    """Which clients can use the server.

    Attributes:
        api_key: The bearer token. If it is empty, only loopback hosts are served.
        allowed_origins: The other origins whose pages can send requests.
    """

    api_key: str = field(default="", repr=False)
    allowed_origins: tuple[str, ...] = ()

    async def check_origin(self, request: Request) -> None:
        """Reject cross-origin requests, since a browser lets any page post a form to localhost."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        hostname = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        # DNS rebinding: a site that resolves its name to 127.0.0.1 would count as same-origin.
        if not self.api_key and not is_loopback(hostname):
            raise ApiError(
                403,
                "host_not_allowed",
                "without an API key the server answers only to localhost; start it with one",
            )
        # `Sec-Fetch-Site` is also valid behind a proxy that rewrites `Host`.
        if origin is None or request.headers.get("sec-fetch-site") == "same-origin":
            return
        if origin not in self.allowed_origins and origin.partition("://")[2] != host:
            raise ApiError(
                403,
                "origin_not_allowed",
                "pages of other sites may not use this server; see its --allow-origin",
            )

    async def check_api_key(self, request: Request) -> None:
        """Reject a request whose bearer token is not `api_key`."""
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        token = credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        if self.api_key and not hmac.compare_digest(token, os.fsencode(self.api_key)):
            raise ApiError(
                401,
                "invalid_api_key",
                "the API key is wrong; use the key that the server was started with"
                if token
                else "this server needs its API key; send it as `Authorization: Bearer KEY`",
                headers={"WWW-Authenticate": "Bearer"},
            )


def is_loopback(hostname: str) -> bool:
    """Return whether `hostname` is "localhost" or a loopback address."""
    try:
        return ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return hostname.lower() == "localhost"
