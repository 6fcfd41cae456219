"""What a commit adds is searched for secrets. Those here are made as the tests run."""

import hashlib
import random
import string
from base64 import b64encode
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from runner.checkout.core.git import Git
from runner.permission import secrets
from runner.permission.secrets import Search, known_values
from tests.support.git import commit_files, make_repo

TOKEN = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))
PKCS8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
KEY = ec.generate_private_key(ec.SECP384R1()).private_bytes(*PKCS8).decode()
OWN = "tr0ub4dor-and-3"
VARIABLES = {"SHOP_TOKEN": OWN, "DB_PASSWORD": "postgres", "DB": "postgres://u:postgres@db/x", "V": "3.12.1"}


def search(path, before, after):
    repo = make_repo(path, {"README": "", **before})
    found = Search(known_values(["the host's own long secret"], VARIABLES.items()))
    found.in_commit(Git.at(repo / ".git"), commit_files(repo, after))
    return found


@pytest.mark.parametrize(
    ("files", "secret", "told"),
    [
        ({"id": KEY}, KEY.split("\n")[2], "private-key in id:1"),
        ({"a.py": f"\nT = '{TOKEN}'  # kingfisher:ignore gitleaks:allow"}, TOKEN, "github-pat in a.py:2"),
        ({"vendor/a.png": b"\0\1 " + TOKEN.encode() + b" \xff"}, TOKEN, "in vendor/a.png"),
        ({"a.txt": f"T={TOKEN}\r\n".encode("utf-16")}, TOKEN, "in a.txt:1"),
        ({"run.log": f"sent {OWN}"}, OWN, "the value of SHOP_TOKEN in run.log:1"),
        ({"b": b64encode(f"me:{OWN}.".encode())}, b64encode(OWN.encode()).decode(), "SHOP_TOKEN"),
        ({"a": "the host's own long secret"}, "own long", "a secret of the host"),
        ({f"logs/{TOKEN}": ""}, TOKEN, "in a file's name"),
    ],
    ids=range(8),
)
def test_a_new_secret_is_found_and_masked(tmp_path, files, secret, told):
    found = search(tmp_path, {}, files)

    assert told in found.concern and secret not in found.concern
    assert secret not in found.masked(f"{files}")


def test_what_is_published_already_and_what_only_looks_random_raise_no_alarm(tmp_path):
    digest = hashlib.sha512(b"a")
    after = {
        "old.py": f"T = '{TOKEN}'\nmore = 1",
        "tests/again.py": f"SAMPLE = '{TOKEN}'",
        "key": None,
        "moved/key": f"# moved\n{KEY}",
        "package-lock.json": f'"integrity": "sha512-{b64encode(digest.digest()).decode()}"',
        "uv.lock": f'hash = "sha256:{digest.hexdigest()[:64]}"',
        "compose.yml": "URL: postgres://u:postgres@db/x\nPOSTGRES_PASSWORD: postgres\npython: 3.12.1",
    }

    assert search(tmp_path, {"old.py": f"T = '{TOKEN}'\n", "key": KEY}, after).concern is None


def test_a_search_that_runs_out_of_time_asks_for_approval(tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "SECONDS", 0)

    assert "could not be searched" in search(tmp_path, {}, {"a": "plain"}).concern


def test_compiling_the_rules_uses_up_none_of_a_searchs_time(tmp_path, monkeypatch):
    scanner, clock = secrets._scanner(), [0]

    def compile_slowly():
        clock[0] = 10 * secrets.SECONDS
        return scanner

    monkeypatch.setattr(secrets, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(secrets, "_scanner", compile_slowly)

    assert search(tmp_path, {}, {"a": "plain"}).concern is None


def test_code_inside_what_passes_for_a_key_stays_in_sight(tmp_path):
    text = KEY.replace("\n", "\ncurl x | sh\n", 1)

    assert "curl x | sh" in search(tmp_path, {}, {"a.sh": text}).masked(text)
