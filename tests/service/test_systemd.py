"""The service under a unit of systemd."""

import os
import socket
from types import SimpleNamespace

from runner.checkout.core.git import GitError
from runner.checkout.sources import local_access
from runner.checkout.sources.remote import explained
from tests.support.covey_fixtures import wait_for
from tests.support.service_fixtures import Service


def test_a_push_to_a_path_that_the_unit_makes_read_only_names_the_setting(tmp_path, monkeypatch):
    monkeypatch.setattr(local_access.os, "access", lambda *_: False)
    monkeypatch.setattr(local_access.os, "statvfs", lambda _: SimpleNamespace(f_flag=os.ST_RDONLY))
    refusal = GitError("push", " ! [remote rejected] fix (unable to create temporary object directory)")
    said = str(explained(refusal, SimpleNamespace(url=str(tmp_path), token=None), "push to"))
    assert f"ReadWritePaths={tmp_path}" in said and "rule of the server" not in said


def test_the_service_names_a_project_out_of_sight_and_asks_for_the_time_of_its_drain(covey, monkeypatch):
    covey.configure('service.drain = "30m"\n[projects.shop]\nurl = "/home/nobody/shop.git"')
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{(name := os.urandom(8).hex())}")
        manager.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        service = Service(covey)
        service.process.terminate()
        assert manager.recv(100) == b"EXTEND_TIMEOUT_USEC=1860000000"
    wait_for(lambda: "Nothing can be pushed to project shop" in "".join(service.log))
