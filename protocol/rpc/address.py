"""Parses a coordinator's address, and chooses the proxy through which to connect."""

import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from pydantic import AfterValidator

from protocol.errors import RefusedError

DEFAULT_PORT = 8443
NO_PROXY = "none"


def host_and_port(address: str) -> tuple[str, int]:
    """Split an address into its host and port, with the default port if it gives none."""
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9_.-]+))(?::(\d{1,5}))?", address)
    if not match or int(match[3] or 0) > 65535:
        raise RefusedError(f"'{address}' is not an address. Write it as host:port")
    return match[1] or match[2], int(match[3] or DEFAULT_PORT)


def address_of(host: str, port: int) -> str:
    """Return `host:port`, with an IPv6 host in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


Address = Annotated[str, AfterValidator(lambda text: address_of(*host_and_port(text)))]


def proxy_for(address: str, setting: str | None) -> str | None:
    """Return the proxy's URL from `setting`, else from HTTPS_PROXY and NO_PROXY, else None."""
    if setting is None and not proxy_bypass_environment(address):
        setting = getproxies_environment().get("https")
    if not setting or setting == NO_PROXY:
        return None
    url = setting if "://" in setting else f"http://{setting}"
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "http" and parts.hostname and parts.port != 0:
            return f"http://{parts.netloc}{'' if parts.port else ':80'}"
    # The setting is not repeated, since it may hold a password.
    raise RefusedError("The proxy must be given as http://host:port. TLS is tunnelled through it.")
