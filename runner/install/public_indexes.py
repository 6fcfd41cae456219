"""The address of each language's public index, for a host that lacks its client or uses a mirror.

The source names no registry. The addresses are read, once, from clients that are pinned by hash.
"""

import io
import json
import re
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import asdict, dataclass

from runner.base.errors import SandboxError, UsageError
from runner.install import recipe
from runner.install.programs import cache_dir, cached, download, keep, wheel
from runner.net.outbound import Outbound

_PINS = ("packageurl.txt", "old-pip.txt", "renovate.txt")
_URL = r'(https://[^"\s]+)"'
_IN_RENOVATE = {
    "pip": ("datasource/pypi/index.js", rf'registryUrl\.replace\("{_URL}'),
    "npm": ("datasource/npm/common.js", rf'defaultRegistryUrl = "{_URL}'),
    "yarn_host": ("manager/npm/post-update/yarn.js", r'ENOTFOUND ([\w.]*yarn[\w.]*)"'),
    "cargo": ("datasource/crate/index.js", rf'return \["sparse\+{_URL}'),
    "go": ("datasource/go/common.js", rf'publicGoproxyUrl = "{_URL}'),
    "maven": ("datasource/maven/common.js", rf'MAVEN_REPO = "{_URL}'),
    "maven_older": ("datasource/maven/common.js", rf'MAVEN_CENTRAL_MIRROR = "{_URL}'),
    "gradle_plugins": ("manager/gradle/parser/common.js", rf'gradlePluginPortal: "{_URL}'),
}


@dataclass(frozen=True)
class PublicIndexes:
    pip: str
    pip_older: str
    pip_files_host: str
    npm: str
    yarn_host: str
    cargo: str
    go: str
    maven: str
    maven_older: str
    gradle_plugins: str

    @property
    def go_checksums(self) -> str:
        return self.go.replace("//proxy.", "//sum.")

    @property
    def gradle_plugin_files(self) -> str:
        return self.gradle_plugins.replace("//plugins.", "//plugins-artifacts.")


def public_indexes(outbound: Outbound, npm_mirror: str | None, *, fetch: bool) -> PublicIndexes:
    known = cached("index-addresses", *_PINS)
    if not known.exists():
        if not fetch:
            raise UsageError("Their addresses are not known without a download.")
        keep(io.BytesIO(json.dumps(asdict(_learn(outbound, npm_mirror))).encode()), known)
    return PublicIndexes(**json.loads(known.read_bytes()))


def _learn(outbound: Outbound, npm_mirror: str | None) -> PublicIndexes:
    older = _in_wheel(outbound, "old-pip.txt", "pip/models/index.py", r"PyPI = Index\('(\S+)'\)")
    files = _in_wheel(
        outbound, "packageurl.txt", "packageurl/contrib/url2purl.py", r"//(files\.[\w.]+)/packages/"
    )
    with tarfile.open(fileobj=io.BytesIO(_renovate(outbound, npm_mirror))) as archive:

        def found(file: str, pattern: str) -> str:
            source = archive.extractfile(f"package/dist/modules/{file}") or io.BytesIO()
            return str(re.findall(pattern, source.read().decode())[0])

        named = {key: found(*place) for key, place in _IN_RENOVATE.items()}
    return PublicIndexes(pip_older=older, pip_files_host=files, **named)


def _renovate(outbound: Outbound, npm_mirror: str | None) -> bytes:
    ((path, sha256),) = recipe.rows("renovate.txt")
    if npm_mirror:
        with suppress(SandboxError):  # It may want a login.
            return download(outbound, f"{npm_mirror.rstrip('/')}/{path}", sha256, "renovate")
    pattern = rf'(?s)def build_npm_download_url.*?base_url = "{_URL}'
    registry = _in_wheel(outbound, "packageurl.txt", "packageurl/contrib/purl2url.py", pattern)
    advice = "If you have a mirror of npm, name it in npm_config_registry."
    return download(outbound, f"{registry}/{path}", sha256, "renovate", advice)


def _in_wheel(outbound: Outbound, pins: str, file: str, pattern: str) -> str:
    with (
        tempfile.TemporaryDirectory(dir=cache_dir()) as folder,
        zipfile.ZipFile(wheel(pins, file.partition("/")[0], folder, outbound)) as archive,
    ):
        return str(re.findall(pattern, archive.read(file).decode())[0])
