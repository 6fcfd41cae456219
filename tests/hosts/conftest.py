import os
import socket
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from runner.config.load import load_settings
from tests.hosts.cluster import Cluster, make_namespace
from tests.support.origin import pour, serving


@pytest.fixture
def cluster(_isolation):
    """The test's own, to which anything may be done."""
    if "TEST_HOST" not in os.environ:
        pytest.skip("This would change a cluster that is not the test's own.")
    assert load_settings().backend == "kubernetes"
    return Cluster(Path(os.environ["TEST_HOST"]))


@pytest.fixture
def namespace(cluster, monkeypatch):
    """`namespace(standard)` moves the test's runs to a new one, which enforces that standard for pods."""

    def make(standard):
        make_namespace(name := f"test-{os.urandom(3).hex()}", standard)
        Path(os.environ["COVEY_STATE_DIR"], "work-dir").unlink(missing_ok=True)
        monkeypatch.setenv("COVEY_WORK_DIR", str(cluster.claim(name, "work")))
        monkeypatch.setenv("COVEY_KUBERNETES__NAMESPACE", name)
        monkeypatch.setenv("COVEY_KUBERNETES__CLAIM", "work")
        return name

    return make


@pytest.fixture
def exposed():
    """`exposed(url, address)` offers a server on loopback at another of the test host's own addresses."""
    with ExitStack() as stack:

        def expose(url, address):
            def forward(caller, *_):
                with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as server:
                    threading.Thread(target=pour, args=(caller, server), daemon=True).start()
                    pour(server, caller)

            return f"http://{address}:{stack.enter_context(serving(forward, address=address)).port}"

        yield expose
