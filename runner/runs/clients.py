"""What Node and the JVM need beyond the usual variables, to use the proxy and to trust the operator's CA."""

import hashlib
import re
import struct
from base64 import b64decode
from pathlib import Path

from runner.sandbox.spec import FILES_DIR

NODE_PRELOAD = f"{FILES_DIR}/node-fetch.cjs"
JAVA_TRUST_STORE = f"{FILES_DIR}/ca-bundle.jks"


def client_files(ca_bundle: bytes | None) -> dict[str, bytes]:
    files = {NODE_PRELOAD: Path(__file__).with_name("node_fetch.cjs").read_bytes()}
    return files | ({JAVA_TRUST_STORE: _key_store(ca_bundle)} if ca_bundle else {})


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
