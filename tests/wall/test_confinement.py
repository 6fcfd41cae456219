"""A limit counts as held only where the sandbox has seen it, or a platform that can be trusted vouches."""

import pytest

from runner.base.errors import SandboxError
from runner.policy.tables import Limits
from runner.wall.confinement import parse_facts, require_confined, unenforced
from tests.support.sandboxes import spec_of

LIMITS = Limits(memory=1 << 30, cpus=2, pids=100)
V1 = "memory.limit_in_bytes: 1073741824\npids.max: 100\ncpu.cfs_quota_us: 200000\ncpu.cfs_period_us: 100000"
V2 = "memory.max: 1073741824\npids.max: 100\ncpu.max: 200000 100000"


@pytest.mark.parametrize(
    ("facts", "vouched", "expected"),
    [
        (V1, (), []),
        (V2, (), []),
        (V1.replace("200000", "-1"), ("cpus",), ["cpus"]),
        (V2.replace("100\n", "max\n"), (), ["pids"]),
        (V2.replace("1073741824", "2147483648"), (), ["memory"]),
        ("", (), ["memory", "cpus", "pids"]),
        ("", ("memory", "cpus"), ["pids"]),
    ],
)
def test_what_is_unenforced(facts, vouched, expected):
    assert unenforced(parse_facts(facts), LIMITS, vouched) == expected


def test_a_sandbox_that_started_without_the_gvisor_it_asked_for_is_refused():
    spec = spec_of("image", "true", limits=LIMITS, runtime="runsc")
    with pytest.raises(SandboxError, match="started without it"):
        require_confined(parse_facts(V2 + "\nkernel: Linux version 6.1.0"), spec, (), (), "")
