"""Where a coordinator is, and which proxy leads there."""

import re
from typing import Annotated
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from pydantic import AfterValidator

from protocol.errors import RefusedError

DEFAULT_PORT = 8443
NO_PROXY = "none"


def host_and_port(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9_.-]+))(?::(\d{1,5}))?", address)
    if not found or int(found[3] or 0) > 65535:
        raise RefusedError(f"'{address}' is not an address. Write it as host:port")
    return found[1] or found[2], int(found[3] or DEFAULT_PORT)


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


Address = Annotated[str, AfterValidator(lambda given: address_of(*host_and_port(given)))]


def proxy_for(address: str, setting: str | None) -> str | None:
    """The proxy in `setting`, or else that of HTTPS_PROXY and NO_PROXY. None to go direct."""
    if setting is None and not proxy_bypass_environment(address):
        setting = getproxies_environment().get("https")
    if not setting or setting == NO_PROXY:
        return None
    url = setting if "://" in setting else f"http://{setting}"
    try:
        parts = urlsplit(url)
        if parts.scheme == "http" and parts.hostname and parts.port != 0:
            return f"http://{parts.netloc}{'' if parts.port else ':80'}"
    except ValueError:
        pass
    # The setting is not repeated, since it may hold a password.
    raise RefusedError("The proxy must be given as http://host:port. TLS is tunnelled through it.")
