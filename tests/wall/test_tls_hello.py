import ssl
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.wall.egress.tls_hello import MAX_HELLO, HelloReader
from tests.support.origin import client_hello, in_records

HELLO = client_hello("x.test")
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def vector(width, data):
    return len(data).to_bytes(width) + data


def hello_with(*name_lists):
    lists = (b"".join(b"\0" + vector(2, name) for name in names) for names in name_lists)
    extensions = b"".join(b"\0\0" + vector(2, vector(2, entries)) for entries in lists)
    body = b"\3\3" + bytes(32) + vector(1, b"") + vector(2, b"\xc0\x2f") + vector(1, b"\0")
    return b"\x16\3\1" + vector(2, b"\1" + vector(3, body + vector(2, extensions)))


def name_that_openssl_sees(hello):
    seen = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda _socket, name, _context: seen.append(name)
    incoming = ssl.MemoryBIO()
    incoming.write(hello)
    with suppress(ssl.SSLError):
        context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
    return seen[0] if seen else None


@seeded
@given(st.integers(1, 600), st.integers(1, 600))
def test_the_name_is_found_however_the_hello_is_cut(record_size, read_size):
    data, reader = in_records(HELLO, record_size), HelloReader()
    answers = [reader.feed(data[start : start + read_size]) for start in range(0, len(data), read_size)]
    assert answers == [None] * (len(answers) - 1) + [[b"x.test"]]
    assert reader.received == data


@seeded
@given(
    st.dictionaries(st.integers(0, len(HELLO) - 1), st.integers(0, 127), max_size=3), st.binary(max_size=9)
)
def test_a_damaged_hello_that_passes_hides_no_name_from_a_real_server(damage, tail):
    data = bytes(damage.get(index, byte) for index, byte in enumerate(HELLO)) + tail
    try:
        names = HelloReader().feed(data)
    except ValueError:
        return
    if names is not None and (name := name_that_openssl_sees(data)):
        assert name.encode() in names


def test_the_real_server_of_that_test_does_see_names():
    assert name_that_openssl_sees(HELLO) == "x.test"


@seeded
@given(st.binary(max_size=200))
def test_a_hello_of_noise_is_read_or_refused(noise):
    with suppress(ValueError):
        names = HelloReader().feed(b"\x16\3\1" + vector(2, b"\1" + vector(3, bytes(34) + noise)))
        assert all(name in noise for name in names)


def test_every_name_is_reported():
    assert HelloReader().feed(hello_with([b"a", b"b"], [b"c"])) == [b"a", b"b", b"c"]


def test_an_endless_hello_is_refused():
    with pytest.raises(ValueError, match="longer than 64 KiB"):
        HelloReader().feed(in_records(b"\x16\3\1..\1\xff\xff\xff" + bytes(MAX_HELLO), 1000))
