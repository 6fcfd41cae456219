"""Reads the server name from a TLS ClientHello (RFC 8446, 4.1.2; RFC 6066, 3). Nothing is decrypted."""

MAX_HELLO = 64 * 1024

# A fatal `access_denied` alert, so that the client reports a refusal and not a broken connection.
ACCESS_DENIED = bytes([21, 3, 3, 0, 2, 2, 49])

_RECORD_TYPES = range(20, 24)
_HANDSHAKE = 22
_CLIENT_HELLO = 1
_SERVER_NAME = 0


def starts_tls(data: bytes) -> bool:
    """Any kind of record counts, as some servers skip an alert that comes before the hello."""
    return bool(data) and data[0] in _RECORD_TYPES


class HelloReader:
    """Gathers a hello that may be cut at any byte, both into records and into reads."""

    def __init__(self) -> None:
        self.received = bytearray()
        self._offset = 0
        self._message = bytearray()

    def feed(self, data: bytes) -> list[bytes] | None:
        """The hello's server names, or None while it is incomplete. Raises ValueError."""
        self.received += data
        while (fragment := self._next_record()) is not None:
            self._message += fragment
            if self._message[0] != _CLIENT_HELLO:
                raise ValueError("it is not a ClientHello")
            end = 4 + int.from_bytes(self._message[1:4])
            if len(self._message) > end:
                raise ValueError("another message shares its record")
            if len(self._message) == end:
                return _server_names(_Fields(bytes(self._message[4:])))
        return None

    def _next_record(self) -> bytearray | None:
        start = self._offset + 5
        header = self.received[self._offset : start]
        if header and header[0] != _HANDSHAKE:
            raise ValueError("a record is not part of the handshake")
        if len(header) < 5:
            return None
        end = start + int.from_bytes(header[3:])
        if end == start:
            raise ValueError("a record is empty")
        if end > MAX_HELLO:
            raise ValueError(f"it is longer than {MAX_HELLO // 1024} KiB")
        if end > len(self.received):
            return None
        self._offset = end
        return self.received[start:end]


class _Fields:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def __bool__(self) -> bool:
        return self._offset < len(self._data)

    def take(self, count: int) -> bytes:
        start, self._offset = self._offset, self._offset + count
        if self._offset > len(self._data):
            raise ValueError("a field runs past its end")
        return self._data[start : self._offset]

    def vector(self, width: int) -> bytes:
        """A field that starts with its own length, in `width` bytes."""
        return self.take(int.from_bytes(self.take(width)))

    def last_vector(self, width: int) -> "_Fields":
        inner = _Fields(self.vector(width))
        if self:
            raise ValueError("bytes follow its last field")
        return inner


def _server_names(hello: _Fields) -> list[bytes]:
    """Every server name in the hello, since servers differ on which of several counts."""
    hello.take(2 + 32)  # version, random
    hello.vector(1)  # session id
    hello.vector(2)  # cipher suites
    hello.vector(1)  # compression methods
    extensions = hello.last_vector(2) if hello else hello
    names = []
    while extensions:
        kind, body = int.from_bytes(extensions.take(2)), extensions.vector(2)
        if kind == _SERVER_NAME:
            entries = _Fields(body).last_vector(2)
            while entries:
                entries.take(1)  # name type
                names.append(entries.vector(2))
    return names
