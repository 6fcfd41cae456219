import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.policy.hosts import join_authority, normalise_host, split_authority


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("X.Test.", "x.test"),
        ("Bücher.test", "xn--bcher-kva.test"),
        ("XN--BCHER-KVA.test", "xn--bcher-kva.test"),
        ("faß.test", "xn--fa-hia.test"),
        ("ｘ。test。", "x.test"),
        ("_srv.my_host.test", "_srv.my_host.test"),
        ("127.1", "127.0.0.1"),
        ("0x7F000001", "127.0.0.1"),
        ("2130706433", "127.0.0.1"),
        ("0177.0.0.01.", "127.0.0.1"),
        ("１２７.０.０.１", "127.0.0.1"),
        ("[0:0::1]", "::1"),
        ("2001:DB8::0:1", "2001:db8::1"),
        ("[::ffff:10.0.0.1]", "10.0.0.1"),
    ],
)
def test_every_spelling_of_a_host_becomes_one(text, host):
    assert normalise_host(text) == host


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        ("x.test..", "empty part"),
        ("x.test\n", r"contains '\\n'"),
        ("x.test\0.y.test", "contains"),
        ("user@x.test", "contains '@'"),
        ("x.test／y", "contains '/'"),
        ("*.x.test", r"contains '\*'"),
        ("-x.test", "hyphen"),
        ("a" * 64 + ".test", "63"),
        ("a." * 130 + "test", "253"),
        ("1.2.3.256", "IPv4"),
        ("1.2.3.4.5", "IPv4"),
        ("x.test.1", "IPv4"),
        ("08.0.0.1", "IPv4"),
        ("x.test:80", "colon"),
        ("[fe80::1%eth0]", "interface"),
        ("\udcff.test", "international"),
    ],
)
def test_what_is_no_host_is_refused_with_the_reason(text, reason):
    with pytest.raises(ValueError, match=reason):
        normalise_host(text)


@pytest.mark.parametrize("text", ["x.test", "x.test:", "x.test:0", "x.test:65536", "x.test:+80", "::1:80"])
def test_an_authority_needs_a_real_port(text):
    with pytest.raises(ValueError, match="port"):
        split_authority(text)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.text() | st.text("0123456789xXaf.:[]ü。", max_size=12))
def test_a_normalised_host_is_stable_and_is_the_address_that_libc_would_read(text):
    try:
        host = normalise_host(text)
    except ValueError:
        return
    assert split_authority(join_authority(host, 80)) == (host, 80)
    for spelling in (text, host):
        try:
            packed = socket.inet_aton(spelling)
        except OSError:
            continue
        assert socket.inet_ntoa(packed) == host
