"""An HTTP proxy on loopback that can be slow, and can be cut."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    """A proxy that tunnels every CONNECT to the loopback port `target`, whatever host is named."""

    def __init__(self, target: int, bytes_a_second: float = float("inf")) -> None:
        self.target = target
        self.bytes_a_second = bytes_a_second
        self.requests: list[bytes] = []
        self.carried = 0
        self.cut_at = float("inf")
        """All connections break, once, when this many bytes have been carried."""
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._down: str | None = None
        self._generation = 0
        self._open: list[socket.socket] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, silently: bool = False) -> None:
        """Reset every connection, or swallow its packets for ever, as a dropped VPN does."""
        self._down, self._generation = "silent" if silently else "reset", self._generation + 1
        while self._open and not silently:
            with suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def mend(self) -> None:
        """Accept new connections again after a cut."""
        self._down = None

    def close(self) -> None:
        """Reset every connection, and stop listening."""
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._tunnel, args=(client,), daemon=True).start()

    def _tunnel(self, client: socket.socket) -> None:
        with suppress(OSError), client:
            generation, request = self._generation, b""
            while self._down == "silent" and client.recv(65536):
                while client.recv(65536):
                    pass
            while not self._down and b"\r\n\r\n" not in request and (more := client.recv(4096)):
                request += more
            if self._down or not request:
                return
            self.requests.append(request)
            with socket.create_connection(("127.0.0.1", self.target)) as server:
                self._open += [client, server]
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
                ends = (server, client, generation)
                back = threading.Thread(target=self._pump, args=ends, daemon=True)
                back.start()
                self._pump(client, server, generation)
                back.join()

    def _pump(self, source: socket.socket, sink: socket.socket, generation: int) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(16384):
                if self.carried >= self.cut_at:
                    self.cut_at = float("inf")
                    self.cut()
                    self.mend()
                if generation == self._generation:
                    self.carried += len(data)
                    time.sleep(len(data) / self.bytes_a_second)
                    sink.sendall(data)
        if generation == self._generation:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
