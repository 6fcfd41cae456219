"""Reads the output of a failed step or check, for its real cause and a step that helps.

The output is untrusted. It can only pick among the sentences and the packages that stand in this project.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from runner.base.text import one_line
from runner.config.environment import SHIPPED_PORTS
from runner.environments.packages import FOR_LIBRARY, FOR_PROGRAM, package_of_header
from runner.environments.tools import TOOLS_DIR

Kind = Literal[
    "disk",
    "memory",
    "pids",
    "watch",
    "python_version",
    "program",
    "header",
    "library",
    "python_module",
    "node_module",
    "variable",
    "service",
    "docker",
    "browser",
    "ipv6",
    "terminal",
    "host",
    "dns",
    "artifact",
    "error",
]
OUT_OF_REACH: tuple[Kind, ...] = ("docker", "browser", "ipv6")
"""What no detected setup brings into a sandbox."""

_MOST_CHARACTERS = 64 << 10
_MOST_IN_A_LINE = 500
_COLORS = re.compile(r"\x1b\[[\d;?]{0,20}[A-Za-z]")
_SERVICES = {str(port): kind for kind, port in reversed(SHIPPED_PORTS.items())}
_PORT = rf"\b({'|'.join(_SERVICES)})\b"
_REFUSED = r"(?:[Cc]onnection refused|ECONNREFUSED|Connect call failed)"

# The first kind with a match wins, since a limit can cause any of the others.
# A group, where there is one, has the name of what is missing.
_SIGNS: dict[Kind, tuple[str, ...]] = {
    "disk": (r"No space left on device", r"\bENOSPC\b(?!.*watch)", r"Disk quota exceeded"),
    "memory": (
        r"JavaScript heap out of memory",
        r"java\.lang\.OutOfMemoryError: (?!unable)",
        r"^(?:E +)?MemoryError\b",
        r"Cannot allocate memory",
        r"Killed signal terminated program",
    ),
    "pids": (
        r"(?:fork|pthread_create|spawn|thread).*[Rr]esource temporarily unavailable",
        r"BlockingIOError: \[Errno 11\] Resource temporarily unavailable",
        r"can't start new thread",
        r"unable to create (?:new )?native thread",
        r"failed to create new OS thread",
        r"spawn \S* ?EAGAIN",
        r"\bCannot fork\b",
    ),
    "watch": (r"^\s*Watch Usage", r"(?i)\b(?:waiting|watching) for (?:file )?changes", r"[Pp]ress q to quit"),
    "python_version": (
        r"requires a different Python",
        r"Python version \S+ is not supported by the project",
        r"is (?:not compatible|incompatible) with the project's Python requirement",
    ),
    "program": (
        r"([\w.+-]+): (?:command )?not found$",
        r"make(?:\[\d+\])?: ([\w.+-]+): (?:No such file or directory|Command not found)",
        r"env: \W?([\w.+-]+)\W?: No such file or directory",
        r'exec: "([\w.+-]+)": executable file not found',
        r"spawn(?:Sync)? ([\w.+-]+) ENOENT",
        r'Cannot run program "([\w.+-]+)"',
        r"Failed to spawn: `([\w.+-]+)`",
        r"[Cc]ommand not found: ([\w.+-]+)",
        r"(pg_config) executable not found",
        r"Can't find (msgfmt|xgettext)",
        r"Could not find `(protoc)`",
        r"is `(cmake)` not installed",
        r"can't find (Rust) compiler",
    ),
    "header": (r"fatal error: '?([\w/.+-]+\.h(?:pp)?)'?:? (?:No such file|file not found)",),
    "library": (
        r"\b(lib[\w.+-]+?)\.so[\d.]*: cannot open shared object file",
        r"cannot find -l([\w.+-]+)",
        r"(?:No package|Package) '([\w.+-]+)',? (?:found|not found|required by)",
        r"Package ([\w.+-]+) was not found in the pkg-config",
        r"The system library `([\w.+-]+)` required by",
        r"Can not find valid pkg-config name()",
        r"Could not find the (GDAL|GEOS) library",
        r"(libpq) library not found",
    ),
    "python_module": (r"(?:ModuleNotFoundError|ImportError|python[\d.]*): No module named '?([\w.]+)",),
    "node_module": (r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)",),
    "variable": (
        r"KeyError: ['\"](?:Config ')?([A-Z][A-Z\d]*_[A-Z\d_]+)['\"]",
        r"Set the ([A-Z]\w+) environment variable",
        r"[Ee]nvironment variable not found: ([A-Z]\w+)",
        r"[Ee]nvironment variable \W?([A-Z]\w+)\W? (?:is )?not (?:set|defined|found)",
        r"UndefinedValueError: ([A-Z]\w+) not found",
        r"\b([A-Z][A-Z\d_]+): (?:unbound variable|parameter (?:null or )?not set)",
    ),
    "service": (
        rf"{_PORT}.*{_REFUSED}",
        rf"{_REFUSED}.*{_PORT}",
        r"\.s\.PGSQL\.(5432)\"? failed: No such file",
        r"Can't reach database server at \S*:`?(\d+)",
        r"Can't connect to (?:local )?(MySQL) server(?: through socket|.*(?:refused|\(111\)))",
    ),
    "docker": (
        r"(?i)connect to the Docker (?:daemon|API)",
        r"docker\.sock\b.*(?:no such file|ENOENT)|ENOENT.*docker\.sock",
        r"find a (?:valid )?Docker environment|working container runtime strategy",
        r"rootless Docker not found|failed to create Docker provider|Error while fetching server API version",
    ),
    "browser": (
        r"Executable doesn't exist at \S*playwright|Cypress (?:executable not found|binary is missing)",
        r"No binary for \w+ browser|Could not find (?:Chrom|Firefox|expected browser)",
        r"cannot find Chrome binary|Unable to (?:obtain|locate)\b.*(?:driver for|chromedriver|geckodriver)",
    ),
    "ipv6": (
        r"(?i)::1?\b.*(?:cannot assign requested address|EADDRNOTAVAIL)",
        r"(?i)(?:cannot assign requested address|EADDRNOTAVAIL).*::1\b",
        r"(?i)address family not supported|\bEAFNOSUPPORT\b|Protocol family unavailable",
    ),
    "terminal": (r"/dev/tty\b.*[Nn]o such device|[Nn]o such device.*/dev/tty\b",),
    "host": (
        r"(?i)tunnel (?:connection )?failed\W+(?:response )?403",
        r"(?i)tunneling socket could not be established, statusCode=403",
        r"(?i)\bproxy\b.*\b403\b",
    ),
    "dns": (
        r"Temporary failure in name resolution|Name or service not known|Could not resolve host",
        r"\bEAI_AGAIN\b|getaddrinfo ENOTFOUND|UnknownHostException|failed to lookup address",
        r"lookup \S+ on \S+:53|dns\.resolver\.No(?:Nameservers|ResolverConfiguration)",
    ),
    "artifact": (
        r"(?:Could not find artifact|following artifacts could not be resolved:) ([\w.:-]+\w)",
        r"^go: ([\w./-]+)@\S+: .*\breading \S+: (?:403|404|410)\b",
    ),
}
_OTHER_NAMES = {"Rust": "cargo", "GDAL": "libgdal", "GEOS": "libgeos_c", "": "mysqlclient", "MySQL": "3306"}

_ADVICE: dict[Kind, str] = {
    "disk": "A disk was full. Free some space, as with `covey gc`.",
    "memory": "A program ran out of memory. Raise `limits.memory` in the policy, or the program's own limit.",
    "pids": "That is how the limit on processes and threads shows. Raise `limits.pids` in the policy, "
    "or run fewer tests at once.",
    "watch": "The command waits for files to change, and so never ends. Set `check` to one that runs once, "
    "as with `vitest run` or `jest --watchAll=false`.",
    "python_version": 'Name a Python that fits in `tools`, as in "python=3.12".',
    "python_module": "Have `setup` install the package with the module {name}, or its extra or group.",
    "node_module": "Have `setup` install the package {name}, or build it if it is the project's own.",
    "variable": "Give {name} a value in `env`.",
    "service": "Nothing listens on port {name}. Add the service to `services`.",
    "docker": "A sandbox has no Docker, and no policy can allow it. Where the tests can use a running "
    "database, add it to `services` and give its address in `env`. Otherwise leave them out of `check`.",
    "browser": "The sandbox has no browser. Have `setup` download one and allow its host under the policy's "
    "`[setup]`, or leave the tests that need one out of `check`.",
    "ipv6": "This sandbox has no IPv6, not even the address ::1. Have the tests use 127.0.0.1, or leave "
    "those that need IPv6 out of `check`.",
    "terminal": "The tests want a terminal. Set `check` to give them one, as in "
    "`script -qec 'make test' /dev/null`.",
    "host": "The policy does not allow a host. `covey policy learn` prints the lines to add.",
    "dns": "A sandbox has no DNS, and no policy can allow it. Where the name is a service's, declare it "
    "under that name in `services`. Leave a test that looks up real names out of `check`.",
    "artifact": "No repository gave {name}. Check that your mirror has it, or allow the host of the "
    "repository that does under the policy's `[setup]`.",
}
# From the most telling to the least. Each tool ends on a hint or a summary, so its last line says little.
_ERRORS = (
    r"^\s*(?:E +)?(?:\w+\.)*(?!CalledProcess|Execution)[A-Z]\w*(?:Error|Exception)"
    r"(?: \[\w+\])?: (?!Command failed)\S",
    r"\S:\d+(?::\d+)?: (?:fatal )?error\b|^error\[E\d+\]|error TS\d+|^\S+\.go:\d+:\d+: "
    r"|undefined reference to",
    r"^\s*(?:╰─▶|├─▶|Caused by:) *\S|^\[ERROR\] \S|^CMake Error|ERR_PNPM_\w+|YN00(?!00|02|07|13"
    r"|60)\d\d: ",
    r"^npm (?:ERR!|error) (?!code|errno|syscall|path|command|A complete log|Lifecycle)\S",
    r"(?i)^\s*(?:\u00d7|(?:\w+: )?(?:error|fatal|panic)\b:?) (?!subprocess-exited|Command failed)\S",
)
_ASIDE = re.compile(
    r"(?i)^\s*(?:\[notice\]|(?:npm )?(?:notice|warn(?:ing)?)\b|hint:|note:|help:|info |at \S|Node\.js v"
    r"|covey: |You can verify|.*complete log of this run|make(?:\[\d+\])?: (?:\*\*\*|Leaving)|\W*$)"
)


@dataclass(frozen=True)
class Cause:
    kind: Kind
    line: str
    """The line that shows it."""
    advice: str = ""
    """Empty for an error that is not known."""
    name: str = ""
    """The program, header, library, module, variable or port that is missing."""
    tools: tuple[str, ...] = ()
    """The packages of conda-forge that have it."""


def diagnose(output: str) -> Cause | None:
    """None where the output has no line that could tell."""
    plain = _COLORS.sub("", output[-_MOST_CHARACTERS:])
    lines = [line[:_MOST_IN_A_LINE].rstrip() for line in plain.splitlines()]
    telling = [line for line in lines if not _ASIDE.match(line)]
    for kind, signs in _SIGNS.items():
        patterns = [re.compile(sign) for sign in signs]
        matches = (found for line in reversed(telling) for one in patterns if (found := one.search(line)))
        if found := next(matches, None):
            return _known(kind, one_line(found.string, 300), next(filter(None, found.groups()), "")[:80])
    for number, pattern in enumerate(map(re.compile, _ERRORS)):
        # A traceback ends on its error, and a compiler or an installer begins with it.
        if errors := [line for line in telling if pattern.search(line)]:
            return Cause("error", one_line(errors[0 if number else -1], 300))
    return Cause("error", one_line(telling[-1], 300)) if telling else None


def unreachable(output: str, refused: Collection[str]) -> set[str]:
    """The hosts or the artifact that a step failed on. A refused host may also be only for telemetry."""
    cause = diagnose(output)
    named = {host for host in refused if host.partition(":")[0] in output[-_MOST_CHARACTERS:]}
    if cause and cause.kind == "artifact":
        return {cause.name, *named}
    return named or {*(refused if cause and cause.kind == "host" else ())}


def _known(kind: Kind, line: str, name: str) -> Cause:
    if kind == "program" and name in ("docker", "docker-compose", "podman"):
        kind, name = "docker", ""
    if kind not in ("program", "header", "library", "service"):
        return Cause(kind, line, _ADVICE[kind].format(name=name), name)
    name = _OTHER_NAMES.get(name, name)
    if kind == "service":
        example = f' It is shipped as "{_SERVICES[name]}".' if name in _SERVICES else ""
        return Cause(kind, line, _ADVICE[kind].format(name=name) + example, name)
    if not (package := _package_with(kind, name)):
        where = "to `tools`, or have `setup` install it" if kind == "program" else "to `tools` or `packages`"
        return Cause(kind, line, f"Add the package that has {name} {where}.", name)
    advice = f'Add "{package}" to `tools`: that package of conda-forge has {name}.'
    if kind == "header":
        advice += f' For the compiler to find it, set CPATH = "{TOOLS_DIR}/tools/include" in `env`.'
    return Cause(kind, line, advice, name, (package,))


def _package_with(kind: Kind, name: str) -> str | None:
    if kind == "library":
        return FOR_LIBRARY.get(name) or FOR_LIBRARY.get(f"lib{name}")
    return FOR_PROGRAM.get(name) if kind == "program" else package_of_header(name)
