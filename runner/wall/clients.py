"""What Node, the JVM, git, ssh and wget need beyond variables, to use the proxy and the operator's CA."""

import hashlib
import os
import re
import struct
from base64 import b64decode
from collections.abc import Sequence
from itertools import product
from pathlib import Path, PurePosixPath

from runner.config.reserved import HOSTNAME, PROXY_PORT
from runner.policy.tables import RunPolicy
from runner.wall.spec import FILES_DIR, Mount

CA_BUNDLE = f"{FILES_DIR}/ca-bundle.pem"
WGETRC = f"{FILES_DIR}/wgetrc"
NODE_PRELOAD = f"{FILES_DIR}/node-fetch.cjs"
JAVA_TRUST_STORE = f"{FILES_DIR}/ca-bundle.jks"
JAVA_PROXY = tuple(
    f"{scheme}.{key}"
    for scheme in ("http", "https")
    for key in ("proxyHost=127.0.0.1", f"proxyPort={PROXY_PORT}")
)

_JDK_LAYOUTS = (
    ("conf/net.properties", "lib/security/cacerts"),
    ("jre/lib/net.properties", "jre/lib/security/cacerts"),  # Java 8
)
_SSH_CONFIG = f"""\
Host * !localhost !127.* !::1 !{HOSTNAME}
    ProxyCommand socat - PROXY:127.0.0.1:%h:%p,proxyport={PROXY_PORT}
    StrictHostKeyChecking accept-new
"""


def client_files(ca_bundle: bytes | None, rules: RunPolicy) -> dict[str, bytes]:
    """The image's own configuration of git and ssh includes the two files for them."""
    files = {
        NODE_PRELOAD: Path(__file__).with_name("node_fetch.cjs").read_bytes(),
        f"{FILES_DIR}/node-mocks.cjs": Path(__file__).with_name("node_mocks.cjs").read_bytes(),
        f"{FILES_DIR}/ssh_config": _SSH_CONFIG.encode(),
        f"{FILES_DIR}/gitconfig": b"" if "GIT_SSH_COMMAND" in rules.env else _over_https(rules).encode(),
    }
    if ca_bundle:
        files |= {JAVA_TRUST_STORE: _key_store(ca_bundle), WGETRC: f"ca_certificate = {CA_BUNDLE}\n".encode()}
    return files


def jdk_files(ca_bundle: bytes | None, java_home: str, mounts: Sequence[Mount]) -> dict[str, bytes]:
    """Replaces two files of a JDK among the tools, since a JVM announces JAVA_TOOL_OPTIONS at each start."""
    home = PurePosixPath(java_home)
    for mount, names in product(mounts, _JDK_LAYOUTS):
        if home.is_relative_to(mount.target) and ".." not in home.parts:
            paths = [mount.source.resolve() / home.relative_to(mount.target) / name for name in names]
            if all(os.path.isfile(path) and path.resolve() == path for path in paths):
                trusted = {str(home / names[1]): _key_store(ca_bundle)} if ca_bundle else {}
                return {str(home / names[0]): "\n".join([*JAVA_PROXY, ""]).encode(), **trusted}
    return {}


def _over_https(rules: RunPolicy) -> str:
    """No key enters a sandbox, so a dependency's ssh address works only as its https address."""
    hosts = {rule.host for rule in rules.egress if 443 in rule.ports and re.fullmatch(r"[\w.-]+", rule.host)}
    spellings = ("git@{}:", "ssh://git@{}/", "ssh://git@{}:22/", "git+ssh://git@{}/", "git://{}/")
    return "".join(
        f'[url "https://{host}/"]\n' + "".join(f"\tinsteadOf = {form.format(host)}\n" for form in spellings)
        for host in sorted(hosts)
    )


def _key_store(pem: bytes) -> bytes:
    """The certificates in the JKS format, which every JVM reads without a password. None reads PEM."""
    bodies = re.findall(rb"-----BEGIN CERTIFICATE-----(.+?)-----END CERTIFICATE-----", pem, re.DOTALL)
    store = struct.pack(">III", 0xFEEDFEED, 2, len(bodies))
    for index, certificate in enumerate(map(b64decode, bodies)):
        # A trusted certificate (2), its alias, its date, its type and its bytes.
        entry = (2, 8, b"ca-%05d" % index, 0, 5, b"X.509", len(certificate))
        store += struct.pack(">IH8sQH5sI", *entry) + certificate
    # The format's checksum, under the customary password, for tools that do pass one.
    seal = "changeit".encode("utf-16-be") + b"Mighty Aphrodite"
    return store + hashlib.sha1(seal + store, usedforsecurity=False).digest()
