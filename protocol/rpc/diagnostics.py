"""Finds out why a connection to the coordinator fails, since gRPC itself says little."""

import http.client
import socket
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from protocol.rpc.credentials import Credentials, host_and_port, proxy_address, proxy_headers

_TIMEOUT = 10
_NOT_YET_VALID, _EXPIRED, _WRONG_HOST, _WRONG_IP = 9, 10, 62, 64  # OpenSSL's verify codes


class CheckResult(NamedTuple):
    """The outcome of one check. Its `detail` says what was found, and how to fix a failure."""

    check: str
    passed: bool
    detail: str


def diagnose_connection(credentials: Credentials, proxy: str | None) -> Iterator[CheckResult]:
    """Check the name lookup, the port and the TLS handshake, stopping at the first failure."""
    host, port = host_and_port(credentials.address)
    proxy_url = urlsplit(proxy or "")
    peer, peer_port = (proxy_url.hostname or "", proxy_url.port or 80) if proxy else (host, port)
    what = "the proxy" if proxy else "the coordinator"
    try:
        ip = socket.getaddrinfo(peer, peer_port, type=socket.SOCK_STREAM)[0][4][0]
    except (OSError, UnicodeError):
        fix = "Ask your IT team to allow its lookup, or set HTTPS_PROXY."
        yield CheckResult("name lookup", False, f"The name of {what}, {peer}, is unknown. {fix}")
        return
    yield CheckResult("name lookup", True, f"{peer} is {ip}")

    with closing(http.client.HTTPConnection(peer, peer_port, timeout=_TIMEOUT)) as connection:
        if proxy:
            connection.set_tunnel(host, port, proxy_headers(proxy))
        try:
            connection.connect()
        except (OSError, http.client.HTTPException) as error:
            cause = str(getattr(error, "strerror", None) or error)
            yield CheckResult("port", False, _no_connection(credentials.address, proxy, cause))
            return
        route = " via a proxy" if proxy else ""
        yield CheckResult("port", True, f"{credentials.address} answers{route}")
        yield _check_tls(connection.sock, host, credentials)


def _no_connection(address: str, proxy: str | None, cause: str) -> str:
    """Say why `address` was not reached, and whether to look at the coordinator or the proxy."""
    if not proxy:
        return (
            f"No connection to {address}: {cause}. Check that the coordinator is serving, and that "
            "the firewall lets this machine dial out to that port."
        )
    # `http.client` gives a proxy's answer only as text.
    if cause.startswith("Tunnel connection failed: 407"):
        fix = "Give the proxy's login in its address, as http://user:password@host:port"
    elif cause.startswith("Tunnel connection failed"):
        fix = "Check that the coordinator is serving, and that the proxy allows that port"
    else:
        fix = "Check that the proxy is running, and its address in the settings or in HTTPS_PROXY"
    return f"No connection to {address} through the proxy {proxy_address(proxy)}: {cause}. {fix}."


def _check_tls(connection: socket.socket, host: str, credentials: Credentials) -> CheckResult:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=credentials.authority)
    context.set_alpn_protocols(["h2"])
    # `ssl` takes a key only from a file. The temporary file has mode 600, and is deleted at once.
    with tempfile.NamedTemporaryFile() as key_file:
        Path(key_file.name).write_text(credentials.key + credentials.certificate)
        context.load_cert_chain(key_file.name)
    try:
        with context.wrap_socket(connection, server_hostname=host) as secured:
            # In TLS 1.3 the server accepts or rejects our certificate only after the handshake.
            if secured.recv(1):
                return CheckResult("TLS", True, f"{secured.version()}, with the pinned authority")
            raise ConnectionResetError
    except ssl.SSLCertVerificationError as error:
        if error.verify_code in (_NOT_YET_VALID, _EXPIRED):
            cause = "is not valid at this time. Check the clocks of both machines"
        elif error.verify_code in (_WRONG_HOST, _WRONG_IP):
            cause = f"is not for the name {host}. Ask the operator to add it to other_names"
        else:
            cause = (
                "is foreign: it is not from the authority that the token pinned. Check the "
                "address, and have any proxy that inspects TLS let this one pass"
            )
        return CheckResult("TLS", False, f"The certificate of {credentials.address} {cause}.")
    except OSError:
        return CheckResult(
            "TLS",
            False,
            f"{credentials.address} broke off the TLS handshake. Check that it is a Sponge "
            "coordinator, that the clocks agree, and that no firewall cuts TLS short.",
        )
