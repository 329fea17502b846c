"""An MLLP server with a thread per connection, so that no peer can hold up another."""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from typing import Self

from pydantic import Field, model_validator

from fourview.hl7.acknowledgements import acknowledgements
from fourview.hl7.message import BadMessage
from fourview.hl7.mllp import MEGABYTE, Channel, Oversize
from fourview.network import Endpoint, within

log = logging.getLogger(__name__)

HANDSHAKE_S = 10
FRAME_S = 60
"""To receive a message that has begun. Between messages a peer may be silent for ever."""
ANSWER_S = 10


class ServerSettings(Endpoint):
    allow: tuple[IPv4Network | IPv6Network, ...] = ()
    max_message_mb: float = Field(default=16, gt=0)
    max_connections: int = Field(default=64, ge=1)

    @model_validator(mode="after")
    def _closed_by_default(self) -> Self:
        if not self.is_loopback and not self.allow:
            raise ValueError(
                f'listening on "{self.host}" needs `allow`, the senders\' addresses, '
                'such as ["10.0.4.0/24"]'
            )
        return self


@dataclass
class _Peer:
    address: str
    handle: socket.socket
    """A duplicate of its socket, by which another thread can end a read, under TLS too."""
    proven: bool = False
    """It has sent a whole message."""

    def shut(self, how: int) -> None:
        with suppress(OSError):
            self.handle.shutdown(how)


class Server:
    """Answers each message with what `respond` returns. It can start again after a stop."""

    def __init__(
        self, settings: ServerSettings, respond: Callable[[bytes], Sequence[bytes]]
    ) -> None:
        self._settings = settings
        self._respond = respond
        self._lock = threading.Lock()
        self._peers: dict[threading.Thread, _Peer] = {}
        self._stopping = threading.Event()
        self._running: tuple[threading.Thread, socket.socket] | None = None

    def start(self) -> None:
        if self._running:
            return
        settings = self._settings
        self._tls = settings.tls.server_context() if settings.tls else None
        listening = settings.listen("listen for HL7", "hl7")
        listening.setblocking(False)
        self._stopping.clear()
        bell, wake = socket.socketpair()
        thread = threading.Thread(
            target=self._accept, args=(listening, wake), name="hl7-accept", daemon=True
        )
        self._running = thread, bell
        thread.start()

    def stop(self) -> None:
        """Free the port, finish and answer the messages in hand, and close every connection."""
        if not self._running:
            return
        (accepting, bell), self._running = self._running, None
        self._stopping.set()
        with bell:
            bell.send(b"\0")
            accepting.join()
        with self._lock:
            threads = list(self._peers)
            for peer in self._peers.values():
                peer.shut(socket.SHUT_RD)
        for thread in threads:
            thread.join()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _accept(self, listening: socket.socket, wake: socket.socket) -> None:
        with listening, wake, selectors.DefaultSelector() as selector:
            selector.register(listening, selectors.EVENT_READ)
            selector.register(wake, selectors.EVENT_READ)
            while not self._stopping.is_set():
                selector.select()
                try:
                    connection, (address, *_) = listening.accept()
                    self._admit(connection, address)
                except BlockingIOError:
                    continue
                except OSError as error:  # out of file descriptors, for one
                    log.warning("cannot accept an HL7 connection: %s", error.strerror)
                    self._stopping.wait(0.1)

    def _admit(self, connection: socket.socket, address: str) -> None:
        allow = self._settings.allow
        with self._lock:
            if allow and not within(address, allow):
                log.warning("refused HL7 from %s, which is not in `allow`", address)
            elif not self._make_room():
                log.warning("refused HL7 from %s: `max_connections` are in use", address)
            else:
                peer = _Peer(address, connection.dup())
                thread = threading.Thread(
                    target=self._serve, args=(connection, peer), name="hl7-peer", daemon=True
                )
                thread.start()
                self._peers[thread] = peer
                return
        connection.close()

    def _make_room(self) -> bool:
        """When full, drop the oldest peer that never sent a message: it must not bar a sender."""
        if len(self._peers) < self._settings.max_connections:
            return True
        silent = next((thread for thread, peer in self._peers.items() if not peer.proven), None)
        if silent:
            self._peers.pop(silent).shut(socket.SHUT_RDWR)
        return silent is not None

    def _serve(self, connection: socket.socket, peer: _Peer) -> None:
        try:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if self._tls:
                connection.settimeout(HANDSHAKE_S)
                connection = self._tls.wrap_socket(connection, server_side=True)
            channel = Channel(connection, int(self._settings.max_message_mb * MEGABYTE))
            while not self._stopping.is_set():
                for answer in self._answers(channel, peer):
                    channel.send(answer, time.monotonic() + ANSWER_S)
        except EOFError:
            pass
        except OSError as error:
            if not self._stopping.is_set():
                log.warning("lost the HL7 connection from %s: %s", peer.address, error)
        finally:
            with self._lock:
                self._peers.pop(threading.current_thread(), None)
            peer.handle.close()
            connection.close()

    def _answers(self, channel: Channel, peer: _Peer) -> Sequence[bytes]:
        channel.await_frame(None)
        try:
            block = channel.receive(time.monotonic() + FRAME_S)
        except Oversize as error:
            log.warning("refused HL7 from %s: %s (`max_message_mb`)", peer.address, error)
            return acknowledgements(error.head, BadMessage(str(error), 207))
        with self._lock:
            if threading.current_thread() not in self._peers:
                raise EOFError  # dropped to make room
            peer.proven = True
        return self._respond(block)
