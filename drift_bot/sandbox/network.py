"""The far side of a contained run's network: its name server, its listeners, and the way out.

Inside, every IPv4 address is local. Each name that the program looks up gets an address of its
own, so the address of a connection tells which host was meant.
"""

import ctypes
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Network

from drift_bot.core.addresses import Address, allowed_addresses
from drift_bot.sandbox.interface import SandboxOptions

# Set aside for tests, and never routed: https://www.rfc-editor.org/rfc/rfc2544#appendix-C.2.2
_ADDRESSES = IPv4Network("198.18.0.0/15")
OWN_ADDRESS = str(_ADDRESSES[1])
NAME_SERVER = "127.0.0.53"
ANSWERER_PORT = 19_999

_CONNECT_SECONDS = 20
_CHUNK_BYTES = 1 << 16
_SYN, _RESET = 0x02, 0x04
_ATTACH_FILTER = 26


class Network:
    """Opens its sockets inside a sandbox. Pass `handlers` to `sockets.handling` to serve them."""

    def __init__(self, options: SandboxOptions, new_socket: Callable[..., socket.socket]) -> None:
        self.was_left = False
        """A connection went out to a host that `network` names."""
        self._answerer = options.answerer
        self._allowed = allowed_addresses(options.network)
        self._answered_ports = {ANSWERER_PORT, *options.answered_ports}
        self._address_of: dict[str, str] = {}
        self._name_of: dict[str, str] = {}
        """These two pair each name that was looked up with the address that it was given."""
        self._turned_away: set[Address] = set()
        self._found_closed: set[Address] = set()
        self._found_open: set[Address] = set()
        self._lock = threading.Lock()

        name_server = new_socket(socket.AF_INET, socket.SOCK_DGRAM)
        name_server.bind((NAME_SERVER, 53))
        self._handshakes = new_socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
        _keep_only_handshakes(self._handshakes)
        self.handlers: dict[socket.socket, Callable[[], None]] = {
            name_server: partial(self._answer_look_up, name_server),
            self._handshakes: self._read_handshakes,
        }
        for port in self._answered_ports | {address.port for address in self._allowed}:
            listener = new_socket()
            listener.bind(("0.0.0.0", port))
            listener.listen(socket.SOMAXCONN)
            self.handlers[listener] = options.answerer.listen_on(listener, self._route)

    def refused(self) -> set[Address]:
        """A port that opened later is left out: the program was waiting for its own server."""
        self._read_handshakes()
        with self._lock:
            return self._turned_away | (self._found_closed - self._found_open)

    def _answer_look_up(self, name_server: socket.socket) -> None:
        """Answers one DNS query: https://www.rfc-editor.org/rfc/rfc1035#section-4.1"""
        query, asker = name_server.recvfrom(_CHUNK_BYTES)
        labels, place = [], 12
        while place < len(query) and (length := query[place]):
            labels.append(query[place + 1 : place + 1 + length].decode(errors="replace"))
            place += 1 + length
        question = query[12 : place + 5]
        record = b""
        if question.endswith(b"\0\1\0\1"):  # it asks for an IPv4 address
            address = socket.inet_aton(self._address_for(".".join(labels).lower()))
            record = struct.pack(">3HIH4s", 0xC00C, 1, 1, 60, 4, address)
        header = query[:2] + struct.pack(">5H", 0x8580, 1, bool(record), 0, 0)
        name_server.sendto(header + question + record, asker)

    def _address_for(self, name: str) -> str:
        if name == "localhost" or name.endswith(".localhost"):
            return "127.0.0.1"
        if name not in self._address_of:
            place = 2 + len(self._address_of) % (_ADDRESSES.num_addresses - 3)
            self._address_of[name] = str(_ADDRESSES[place])
            self._name_of[self._address_of[name]] = name
        return self._address_of[name]

    def _meant(self, number: str, port: int) -> Address:
        return Address.of(self._name_of.get(number, number), port)

    def _read_handshakes(self) -> None:
        """Each reply to an attempt to connect says whether anybody listens there."""
        with self._lock, suppress(BlockingIOError):
            while packet := self._handshakes.recv(64):
                source, port, sequence, flags = struct.unpack_from(">12x4s4xH2xI5xB", packet)
                address = self._meant(socket.inet_ntoa(source), port)
                if flags & _SYN:
                    self._found_open.add(address)
                elif sequence == 0:  # other resets end a connection that was made
                    self._found_closed.add(address)

    def _route(self, connection: socket.socket) -> Address | None:
        """Relays a connection that `network` allows, hands one to the answerer, or closes it."""
        number, port = connection.getsockname()
        address = self._meant(number, port)
        if address.is_among(self._allowed) and not self._answerer.stands_for(address.host):
            self.was_left = True
            # The machine has loopback addresses beside `localhost`.
            is_other_loopback = address.host == "localhost" and number != "127.0.0.1"
            host = number if is_other_loopback else address.host
            threading.Thread(target=_relay, args=(connection, host, port), daemon=True).start()
            return None
        if port in self._answered_ports:
            return address
        with self._lock:
            self._turned_away.add(address)
        connection.close()
        return None


def _keep_only_handshakes(raw: socket.socket) -> None:
    """Has the kernel drop all other packets, since a large request would fill the queue.

    See https://docs.kernel.org/networking/filter.html.
    """
    load_byte, jump_if_any_bit, keep_bytes, flags_offset = 0x30, 0x45, 0x06, 20 + 13
    steps = [
        (load_byte, 0, 0, flags_offset),
        (jump_if_any_bit, 0, 1, _SYN | _RESET),
        (keep_bytes, 0, 0, 64),
        (keep_bytes, 0, 0, 0),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    raw.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, program)


def _relay(inner: socket.socket, host: str, port: int) -> None:
    """Joins a connection to the real host. The bytes pass untouched, and so does TLS."""
    with (
        inner,
        suppress(OSError),
        socket.create_connection((host, port), _CONNECT_SECONDS) as outer,
    ):
        outer.settimeout(None)
        replies = threading.Thread(target=_copy, args=(outer, inner), daemon=True)
        replies.start()
        _copy(inner, outer)
        replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(_CHUNK_BYTES):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
