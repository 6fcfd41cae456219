"""A pod's credential opens its own run's channels, and only while the run lasts."""

import socket
import ssl
from contextlib import suppress

import pytest

from runner.backends.kubernetes.switchboard import Switchboard
from runner.wall.egress.authority import Authority


@pytest.fixture(scope="module")
def board():
    return Switchboard("127.0.0.1", 28643)


def saying(word):
    def connect(channel):
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(f"{word} {channel}".encode())
        ours.setblocking(False)
        return ours

    return connect


@pytest.fixture
def heard(board, tmp_path):
    def call(credential, channel):
        context = ssl.create_default_context(cadata=board.authority.decode())
        context.check_hostname = False
        if credential:
            (tmp_path / "key.pem").write_bytes(credential)
            context.load_cert_chain(tmp_path / "key.pem")
        with (
            suppress(ssl.SSLError, ConnectionError),
            socket.create_connection((board.host, board.port), 30) as plain,
            context.wrap_socket(plain, server_hostname=channel) as secured,
        ):
            return secured.recv(100).decode()
        return ""

    return call


def test_each_credential_reaches_its_own_run_and_only_the_gates_that_it_has(board, heard):
    with (
        board.line(["proxy", "actions"], saying("outer")) as outer,
        board.line(["proxy"], saying("sub")) as sub,
    ):
        assert heard(outer.credential, "actions") == "outer actions"
        assert heard(sub.credential, "proxy") == "sub proxy"
        assert heard(sub.credential, "actions") == ""
        assert heard(None, "proxy") == heard(Authority().issue("x"), "proxy") == ""
    assert heard(sub.credential, "proxy") == ""
