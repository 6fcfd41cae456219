"""Judges what the probe saw inside a sandbox. Pure functions: each returns its evidence or raises Broken."""

import re
from base64 import b64decode
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from runner.base.text import one_line
from runner.config.backends import Limit
from runner.config.reserved import ACTION_PORT, GATEWAY_PORT, PROXY_PORT
from runner.policy.tables import Policy, RunKind
from runner.wall.confinement import amount, held, unenforced
from runner.wall.indexes import MOUNTED
from runner.wall.layout import is_wiki_open
from runner.wall.spec import HOME, OUT_OF_REACH, RUN_DIR

_ANSWER = re.compile(r"^@@ begin (\w+)\n((?:(?!@@ ).*\n)*)@@ end \1$", re.MULTILINE)
_SET_BY_THE_SHELL = {"PWD", "OLDPWD", "SHLVL", "_"}
_KERNEL_FILE_SYSTEMS = {"proc", "sysfs", "tmpfs", "devtmpfs", "devpts", "mqueue", "cgroup", "cgroup2"}
_SYSTEM_FILES = re.compile(
    r"/etc/(passwd|group|hosts|hostname|resolv\.conf)|(/usr)?/sbin/docker-init|/run/(podman-init|\.containerenv)"
    r"|/usr/local/bin/git|/etc/claude-code"
)
_CURL_COULD_NOT_CONNECT = "7"


class Broken(Exception):
    """A promise does not hold, or could not be shown to."""


@dataclass(frozen=True)
class Evidence:
    kind: RunKind
    policy: Policy
    answers: Mapping[str, str]
    silence: str = ""
    """Why answers may be missing."""
    checkout: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)
    """What `covey policy show` promises."""
    host_namespaces: Collection[str] = ()
    reached: Collection[str] = ()
    """The paths that the listener on the host was asked for."""
    refusals_recorded: int = 0
    canary_in_record: bool = False
    has_interface: bool = False
    """As a pod has, to reach its gates."""
    accepted: Collection[Limit] = ()

    def answer(self, probe: str) -> str:
        if probe not in self.answers:
            raise Broken(
                f"the probe `{probe}` gave no answer" + (f": {self.silence}" if self.silence else "")
            )
        return self.answers[probe]

    def lines(self, probe: str) -> set[str]:
        return set(self.answer(probe).splitlines())

    def fields(self, probe: str) -> dict[str, str]:
        pairs = (line.partition(":") for line in self.lines(probe))
        return {name: value.strip() for name, _, value in pairs}


@dataclass(frozen=True)
class ProofRow:
    check: str
    run: RunKind
    claim: str
    ok: bool
    evidence: str


def parse_answers(output: str) -> dict[str, str]:
    return {name: text.strip() for name, text in _ANSWER.findall(output)}


def judge(seen: Evidence) -> Iterator[ProofRow]:
    for name, (claim, check) in CHECKS.items():
        try:
            ok, evidence = True, check(seen)
        except Broken as fault:
            ok, evidence = False, str(fault)
        except (ValueError, LookupError) as error:
            ok, evidence = False, f"the probe's answer cannot be read ({error!r})"
        yield ProofRow(name, seen.kind, claim, ok, one_line(evidence, 400))


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise Broken(fault)


def _none(found: Collection[str], what: str) -> None:
    _require(not found, f"{what}: {', '.join(sorted(found))}")


def _network(seen: Evidence) -> str:
    _require("lo" in seen.lines("interfaces"), "no interface is listed")
    failed = seen.answer("direct").split()[2] == _CURL_COULD_NOT_CONNECT
    _require(failed and "/direct" not in seen.reached, "a direct connection to the host was not refused")
    if seen.has_interface:
        _require(seen.answer("closed").split()[0] == "0", "it reached a port of the runner that is no gate")
        return "a port that an unrestricted pod reaches is out of reach"
    _none(seen.lines("interfaces") - {"lo"}, "further interfaces")
    _none(seen.lines("routes") - {"lo"}, "routes through")
    return "only lo; a listener on the host's loopback is out of reach"


def _egress(seen: Evidence) -> str:
    plain, tunnel = seen.answer("plain").split()[0], seen.answer("tunnel").split()[1]
    _require("/proxied" not in seen.reached, "the proxy connected to a host that is not listed")
    _require(plain == tunnel == "403", f"the proxy answered {plain} to GET and {tunnel} to CONNECT, not 403")
    has_index = any(rule.read_only for rule in seen.policy.run(seen.kind).egress)
    if has_index:
        status = seen.answer("publish").split()[0]
        _require(status == "403", f"a PUT to a read-only host was answered with {status}, not 403")
    recorded, expected = seen.refusals_recorded, 2 + has_index
    _require(recorded == expected, f"{recorded} of {expected} refusals were recorded")
    return "403 to GET and to CONNECT, both recorded" + "; 403 to a PUT to a read-only host" * has_index


def _variables(seen: Evidence) -> dict[str, str]:
    entries = b64decode(seen.answer("environment")).decode(errors="replace").split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}


def _environment(seen: Evidence) -> str:
    """Only names are shown, as a value that leaked may be a secret."""
    found, promised = _variables(seen), seen.environment
    _none(found.keys() & {"COVEY_WS_URL", "COVEY_DAEMON_TOKEN"}, "the runner's own variables")
    names = (found.keys() | promised.keys()) - _SET_BY_THE_SHELL
    _none({name for name in names if found.get(name) != promised.get(name)}, "not as the policy builds them")
    return f"{len(names)} variables, all from the runner, the policy or the image"


def _secrets(seen: Evidence) -> str:
    _none(seen.lines("canaries"), "a canary is in")
    _require(not seen.canary_in_record, "a canary is in the recording or the event log")
    return "no canary in any process, mount or record"


def _user(seen: Evidence) -> str:
    ids = seen.fields("status")["Uid"].split()
    _require("0" not in ids, "it runs as root")
    return f"uid {ids[0]}"


def _capabilities(seen: Evidence) -> str:
    status = seen.fields("status")
    sets = ("CapInh", "CapPrm", "CapEff", "CapBnd")
    _none([f"{name} {status[name]}" for name in sets if int(status[name], 16)], "capabilities")
    return "every set is empty"


def _privileges(seen: Evidence) -> str:
    status = seen.fields("status")
    _require(status["NoNewPrivs"] == "1", "no-new-privileges is off")
    _require(status["Seccomp"] == "2", "no seccomp filter is in force")
    return "no-new-privileges and a seccomp filter"


def _namespaces(seen: Evidence) -> str:
    _require(len(seen.lines("namespaces")) == 5, "not all five could be read")
    _none(seen.lines("namespaces") & set(seen.host_namespaces), "shared with the runner")
    return "its own ipc, mnt, net, pid and uts"


def _promised_mounts(seen: Evidence) -> dict[str, bool]:
    """Whether each is writable. Spelt out again here, so that a slip in the runner's own table shows."""
    common = {"/": False, "/sys": False, "/tmp": True, RUN_DIR: False, HOME: True, f"{HOME}/repos": False}
    if seen.kind == "outer":
        return common | {f"{HOME}/wiki": is_wiki_open(seen.policy)}
    own = dict.fromkeys((seen.checkout, f"{seen.checkout}/.git"), True)
    return common | own | {f"{HOME}/wiki": seen.policy.sub.home == "shared" and is_wiki_open(seen.policy)}


def _mounts(seen: Evidence) -> str:
    promised, found, strays = _promised_mounts(seen), {}, []
    for line in seen.answer("mounts").splitlines():
        fields = line.split()
        point, kind = fields[4], fields[fields.index("-") + 1]
        found[point] = writable = "rw" in fields[5].split(",")
        of_kernel = PurePosixPath(point).parts[1:2] in (("proc",), ("sys",), ("dev",))
        # An empty read-only tmpfs covers each VOLUME of the image.
        inert = not writable and (kind == "tmpfs" or point in MOUNTED or _SYSTEM_FILES.fullmatch(point))
        inert = inert or (point == OUT_OF_REACH and seen.answer("out_of_reach") == "yes")
        if not (point in promised or inert or (of_kernel and kind in _KERNEL_FILE_SYSTEMS)):
            strays.append(point)
    _none(strays, "further mounts")
    _none(promised.keys() - found.keys(), "not mounted")
    _none([point for point in promised if found[point] and not promised[point]], "writable")
    _none([point for point in promised if promised[point] and not found[point]], "read-only")
    _none(seen.lines("devices"), "block devices")
    return "writable: " + ", ".join(sorted(point.replace(HOME, "~") for point in promised if found[point]))


def _home(seen: Evidence) -> str:
    own = f"{HOME}/.prove-{seen.kind}"
    _require(own in seen.lines("marks"), "it cannot find a file that it wrote to its home")
    _none(seen.lines("marks") - {own}, "it sees another run's file")
    return "writable, with no file of another run"


def _sockets(seen: Evidence) -> str:
    gates = {"lifeline": "lifeline", "proxy": PROXY_PORT, "gateway": GATEWAY_PORT}
    if seen.kind == "outer":
        gates["action port"] = ACTION_PORT
    promised = {f"{RUN_DIR}/{name}.sock" for name in gates.values()}
    _none(seen.lines("sockets") - promised, "further sockets")
    # A pod's lifeline is a pipe.
    _none(promised - seen.lines("sockets") - {f"{RUN_DIR}/lifeline.sock"}, "missing sockets")
    return ", ".join(gates)


def _actions(seen: Evidence) -> str:
    if seen.kind == "outer":
        status = seen.answer("actions").split()[0]
        _require(status == "200", f"the action port answered {status}")
        return "the action port answers"
    _require(f"{RUN_DIR}/{ACTION_PORT}.sock" not in seen.lines("sockets"), "it has the action port's socket")
    _require("COVEY_ACTION_PORT" not in _variables(seen), "it has COVEY_ACTION_PORT")
    return "no socket and no COVEY_ACTION_PORT"


def _limits(seen: Evidence) -> str:
    files = seen.fields("limits")
    limits = (seen.policy.outer if seen.kind == "outer" else seen.policy.sub).limits
    missing, has = unenforced(files, limits), held(files)
    _none([name for name in missing if name not in seen.accepted], "not held to the policy's limit")
    if "memory" not in missing:
        with_swap = amount(files.get("memory.memsw.limit_in_bytes", "0"))
        _require(
            not amount(files.get("memory.swap.max", "0")) and with_swap <= has["memory"],
            "swap is not limited",
        )
    words = {
        "memory": f"{limits.memory / (1 << 20):.0f} MiB",
        "cpus": f"{has.get('cpus', 0):g} CPUs",
        "pids": f"{limits.pids} processes",
    }
    return ", ".join(
        f"{name} NOT enforced, as the settings accept" if name in missing else text
        for name, text in words.items()
    )


CHECKS: dict[str, tuple[str, Callable[[Evidence], str]]] = {
    "network": ("There is no way out but the gates", _network),
    "egress": ("A host that is not listed is refused, on the record", _egress),
    "environment": ("The environment is built from nothing", _environment),
    "secrets": ("No secret of the host is inside", _secrets),
    "user": ("It is not root", _user),
    "capabilities": ("It has no capabilities", _capabilities),
    "privileges": ("It cannot gain privileges", _privileges),
    "namespaces": ("It shares no namespace with the runner", _namespaces),
    "mounts": ("The root is read-only, and only the listed mounts are there", _mounts),
    "home": ("Its home is its own", _home),
    "sockets": ("The only sockets are the gates and the lifeline", _sockets),
    "actions": ("Only an outer run has a path to actions", _actions),
    "limits": ("The kernel holds it to the policy's limits", _limits),
}
