"""The installed command on Debian 13, as each engine's user runs it. `make test-modern` runs these."""

import json
import re
import shlex
from dataclasses import dataclass

import pytest

from runner.demo import job
from runner.wall.confinement import parse_facts
from tests.hosts import guest as guests
from tests.hosts.isolation import CLONE
from tests.support.covey_fixtures import API_KEY

pytestmark = pytest.mark.timeout(2 * guests.PATIENCE)

_CONFINED = r"container_t:s0:c\d+,c\d+"


@dataclass(frozen=True)
class Engine:
    name: str
    user: str
    start: str
    socket: str
    covey: str = "covey"


ENGINES = {
    "docker": Engine("Docker", "on-docker", "docker version", "/run/docker.sock"),
    "rootless-docker": Engine(
        "Docker (rootless)",
        "rootless-docker",
        "systemd-run --user --unit=docker -p Type=notify -p NotifyAccess=all -p Delegate=yes "
        '-E PATH="$PATH:/usr/sbin" /usr/share/docker.io/contrib/dockerd-rootless.sh',
        "$XDG_RUNTIME_DIR/docker.sock",
        "rootlesskit covey",
    ),
    "podman": Engine("Podman", "root", "systemctl start podman.socket", "/run/podman/podman.sock"),
    "rootless-podman": Engine(
        "Podman (rootless)",
        "rootless-podman",
        "systemctl --user start podman.socket",
        "$XDG_RUNTIME_DIR/podman/podman.sock",
    ),
}


def booted_with(security):
    """The classes of one security module share a boot."""
    return pytest.mark.parametrize("guest", [security], indirect=True, scope="module")


@pytest.fixture(scope="module")
def disk():
    with guests.disk() as disk:
        yield disk


@pytest.fixture(scope="module")
def guest(disk, request):
    with guests.booted(disk, request.param) as guest:
        for user in ("rootless-docker", "rootless-podman"):
            guest(f"loginctl enable-linger {user}; systemctl start user@$(id -u {user})")
        if request.param == "selinux":
            guest("modprobe overlay; echo 1 >/sys/fs/selinux/enforce")  # See docs/hosts.md.
        assert request.param in guest("cat /sys/kernel/security/lsm")
        yield guest


@pytest.fixture(scope="class")
def engine(guest, request):
    engine = request.cls.uses
    guest(f"{engine.start}\necho 'export DOCKER_HOST=unix://{engine.socket}' >>.profile", engine.user)
    return engine


@pytest.fixture
def covey(guest, engine):
    return lambda words: guest(f"umask 077; ANTHROPIC_API_KEY={API_KEY} {engine.covey} {words}", engine.user)


def assert_fixed(guest, remote):
    changes = guest(f"git --git-dir={remote} diff --name-status main {job.BRANCH}")
    assert changes == "M\tCHANGELOG.md\nM\tshop/cart.py\nD\tshop/floats.py\n"


def label(covey):
    return covey("exec -- cat /proc/self/attr/current").split(":", 2)[2].rstrip("\0\n")


class OnEveryHost:
    def test_the_doctor_passes(self, covey):
        checks = {one["name"]: one for one in json.loads(covey("doctor --json"))["checks"]}

        assert checks["sandbox"]["status"] == "ok"
        assert "limits" not in checks

    def test_the_default_policy_is_proved(self, covey, engine):
        proof = json.loads(covey("policy prove default --json"))

        assert proof["ok"]
        assert proof["engine"] == engine.name
        assert {row["run"] for row in proof["rows"]} == {"outer", "sub"}

    def test_a_sandbox_is_held_to_its_limits_and_can_end_its_own_processes(self, guest, engine, covey):
        policy = 'version = 1\n[sub.limits]\nmemory = "200m"\ncpus = 0.9\npids = 123'
        guest(f"echo '{policy}' >limits.toml", engine.user)
        script = """
            cd /sys/fs/cgroup; grep . cpu.max memory.max memory.swap.max pids.max
            echo "files: $(ulimit -Hn)"; echo "core: $(ulimit -Hc)"
            tail /dev/zero; echo "hog: $?"
            sleep 60 & kill $!; wait $!; echo "signalled: $?"
        """

        assert parse_facts(covey(f"exec --policy limits.toml -- bash -c '{script}'")) == {
            "cpu.max": "90000 100000",
            "memory.max": str(200 << 20),
            "memory.swap.max": "0",
            "pids.max": "123",
            "files": "65536",
            "core": "0",
            "hog": "137",
            "signalled": "143",
        }

    def test_the_demo_pushes_its_fix(self, guest, covey):
        result = json.loads(covey("demo --json"))

        assert result["status"] == "done"
        assert_fixed(guest, result["remote"])


@booted_with("apparmor")
class TestDocker(OnEveryHost):
    uses = ENGINES["docker"]

    def test_the_shipped_unit_does_the_main_job_and_stops_cleanly(self, guest, engine):
        unit, caller = (
            shlex.quote((CLONE / name).read_text())
            for name in ("deploy/covey.service", "tests/hosts/guest_caller.py")
        )
        remote = "/var/lib/covey/shop.git"
        guest(f"""
            useradd --system --create-home --home-dir /var/lib/covey --groups docker covey
            install -d /etc/covey
            COVEY_CONFIG=/etc/covey/covey.toml covey init --offline
            echo '\n[projects.shop]\nurl = "{remote}"' >>/etc/covey/covey.toml
            chown -R root:covey /etc/covey && chmod -R g+rX /etc/covey
            install -m 600 /dev/null /etc/covey/secrets.env
            echo {unit} >/etc/systemd/system/covey.service
            /opt/covey/bin/python -c 'from runner.demo.sample import *; make_remote(Path("{remote}"))'
            chown -R covey: {remote}
        """)

        task = json.loads(guest(f"/opt/covey/bin/python -c {caller}"))
        guest("systemctl stop covey")

        assert task["status"] == "done", json.dumps(task)
        assert_fixed(guest, remote)
        assert guest("systemctl show covey -p Result").strip() == "Result=success"


@booted_with("apparmor")
class TestRootlessDocker(OnEveryHost):
    uses = ENGINES["rootless-docker"]


@booted_with("apparmor")
class TestPodman(OnEveryHost):
    uses = ENGINES["podman"]

    @pytest.mark.parametrize("command", ["doctor", "audit"])
    def test_it_is_said_that_sandboxes_run_without_apparmor(self, covey, command):
        assert "without Podman's AppArmor profile" in covey(f"{command} --json")


@booted_with("apparmor")
class TestRootlessPodman(OnEveryHost):
    uses = ENGINES["rootless-podman"]


@booted_with("selinux")
class TestPodmanWithSelinux(OnEveryHost):
    uses = ENGINES["podman"]

    def test_sandboxes_are_confined_at_different_levels(self, covey):
        first, second = label(covey), label(covey)

        assert re.fullmatch(_CONFINED, first)
        assert first != second


@booted_with("selinux")
class TestRootlessPodmanWithSelinux(OnEveryHost):
    uses = ENGINES["rootless-podman"]

    def test_the_doctor_says_that_sandboxes_are_not_confined(self, covey):
        assert label(covey).startswith("unconfined_t")
        assert "Sandboxes are not confined" in covey("doctor --json")
