"""Tiny packages, for an index that a test serves."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from tests.support.git import write_files


def publish_wheel(root):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greet.py", "print('from pip')")
        archive.writestr("greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n")
        archive.writestr("greet-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greet-1.0.dist-info/RECORD", "")
    write_files(root, {"simple/greet/greet-1.0-py3-none-any.whl": wheel.getvalue()})


def publish_npm_package(root):
    """Returns the files of a project that depends on it."""
    tarball = io.BytesIO()
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        files = {
            "package.json": b'{"name":"greet","version":"1.0.0"}',
            "index.js": b"console.log('from npm')",
        }
        for name, content in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    write_files(root, {"greet-1.0.0.tgz": tarball.getvalue()})
    project = {"name": "app", "dependencies": {"greet": "1.0.0"}}
    locked = {
        "version": "1.0.0",
        "resolved": "https://x.test/greet-1.0.0.tgz",
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(tarball.getvalue()).digest()).decode(),
    }
    lock = {"name": "app", "lockfileVersion": 3, "packages": {"": project, "node_modules/greet": locked}}
    return {"package.json": json.dumps(project), "package-lock.json": json.dumps(lock)}


def publish_crate(root):
    """In a sparse registry at https://x.test/crates/ that wants a token."""
    crate = io.BytesIO()
    with tarfile.open(fileobj=crate, mode="w:gz") as archive:
        files = {
            "Cargo.toml": b'[package]\nname = "greet"\nversion = "1.0.0"\n',
            "src/lib.rs": b"// from cargo",
        }
        for name, content in files.items():
            entry = tarfile.TarInfo(f"greet-1.0.0/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    entry = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}}
    files = {
        "config.json": json.dumps({"dl": "https://x.test/crates/dl", "auth-required": True}),
        "gr/ee/greet": json.dumps({**entry, "cksum": hashlib.sha256(crate.getvalue()).hexdigest()}),
        "dl/greet/1.0.0/download": crate.getvalue(),
    }
    write_files(root / "crates", files)
