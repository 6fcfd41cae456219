"""Helpers that lie among the shipped code, and test files that only the runner knows for what they are."""

import pytest

from runner.checkout.core.git import Git
from runner.checks.mixes import Mixes
from tests.checks.test_what_is_a_test import CASE, WHEEL, Checkout, check_of  # noqa: F401
from tests.support.cart_fixtures import DECLARED
from tests.support.git import commit_files, git, make_repo

pytestmark = pytest.mark.more

CART = {"shop/__init__.py": "", "shop/cart.py": "def total(): return 1\n"}
CALLS = "from shop import cart, kit\ndef test_all():\n    kit.same(cart.total(), 1)\n"
ASSERTS = "def same(a, b):\n    assert a == b\n"
RAISES = "def same(a, b):\n    if a != b:\n        raise ValueError(a)\n"
DRIVES = "from .cart import Cart\ndef same(a, b):\n    c = Cart()\n    c.add(a)\n    assert c.sum == b\n"
WORKS = "def make():\n    return []\n"


def mixes_of(tmp_path, files, change, reported=()):
    repo = make_repo(tmp_path / "app", files)
    base, commit = git(repo, "rev-parse", "HEAD"), commit_files(repo, change)
    return Mixes(Checkout(Git.at(repo / ".git")), base, commit, "make test", reported)


@pytest.mark.parametrize(
    ("text", "others", "is_among_the_tests"),
    [
        (ASSERTS, {}, True),
        (ASSERTS, WHEEL, True),
        (RAISES, {}, True),
        ("LIMIT = 0.01\ndef same(a, b):\n    return abs(a - b) < LIMIT\n", {}, True),
        (WORKS + ASSERTS, {}, False),
        (DRIVES, {"tests/test_b.py": "same([1, 2], 3)"}, True),
        (ASSERTS, {"shop/__init__.py": "from .kit import same\n"}, True),
        (ASSERTS, {"shop/pay.py": "from .kit import same\nsame(1, 1)\n"}, False),
        (ASSERTS, {"tests/test_kit.py": ""}, False),
        (RAISES, {"tests/test_b.py": "with pytest.raises(ValueError):\n    same(a, b)\n"}, False),
        ("def same(a, b):\n    return a == b\n", {"tests/test_b.py": "assert same('a', 'a')\n"}, False),
        (WORKS + RAISES, {}, False),
        ("def same(a, b):\n    return a + b\n", {}, False),
        ("def same(a, b):\n    assert b\n    a.size = b\n", {}, False),
        ("def same(a, b):\n    assert b\n    a.append(b)\n", {}, False),
    ],
)
def test_a_shipped_file_of_assertions_is_among_the_tests(tmp_path, text, others, is_among_the_tests):
    files = CART | {"shop/kit.py": text, "tests/test_all.py": CALLS} | others

    assert bool(mixes_of(tmp_path, files, {"shop/kit.py": "pass\n"}).tests) == is_among_the_tests


@pytest.mark.parametrize(
    ("path", "text", "is_among_the_tests"),
    [
        ("kit.js", "exports.same = (a, b) => {\n  if (a !== b) throw new Error(a);\n};\n", True),
        ("kit.js", "function same(a, b) {\n  return a === b;\n}\nmodule.exports = { same };\n", True),
        ("kit.js", "export const same = (a, b) => a + b;\n", False),
        (
            "kit.js",
            "export function same(a, b) {\n  if (a === 0) throw Error();\n  return b / a;\n}\n",
            False,
        ),
        ("kit/same.go", "func Same(t *testing.T, a, b int) {}\n", True),
        ("kit/same.go", "func Same(a, b int) {}\n", False),
    ],
)
def test_so_is_one_in_another_language(tmp_path, path, text, is_among_the_tests):
    files = {path: text, "test/all.js": "const { same } = require('../kit');\nsame(total(), 1);\n"}

    assert bool(mixes_of(tmp_path, files, {path: "\n"}).tests) == is_among_the_tests


@pytest.mark.parametrize(
    ("name", "text", "others", "is_among_the_tests"),
    [
        ("expected", "TOTAL = 1\n", {}, True),
        ("golden_values", "TOTAL = 1\n", WHEEL, True),
        ("limits", "TOTAL = 1\n", {}, False),
        ("snapshots", WORKS, {}, False),
        ("expected", "TOTAL = 1\n", {"shop/pay.py": "from . import expected\n"}, False),
        ("expected", "TOTAL = 1\n", {"tests/test_expected.py": ""}, False),
    ],
)
def test_so_are_expected_values_that_are_written_as_code(tmp_path, name, text, others, is_among_the_tests):
    test = f"from shop import cart, {name}\ndef test_all():\n    assert cart.total() == {name}.TOTAL\n"
    files = CART | {f"shop/{name}.py": text, "tests/test_all.py": test} | others

    assert bool(mixes_of(tmp_path, files, {f"shop/{name}.py": "TOTAL = 2\n"}).tests) == is_among_the_tests


def test_of_a_source_file_only_the_assertion_that_tests_call_is_taken_back(tmp_path):
    files = CART | {"shop/kit.py": WORKS + ASSERTS, "shop/pay.py": "from .kit import make\n"}
    mended = WORKS.replace("[]", "[1]")
    change = {"shop/kit.py": mended + "def same(a, b):\n    pass\n"}

    mixes = mixes_of(tmp_path, files | {"tests/test_all.py": CALLS}, change)

    kept = git(tmp_path / "app", "cat-file", "blob", mixes._old_tests["shop/kit.py"].id)
    assert kept == (mended + ASSERTS).strip()


@pytest.mark.parametrize(
    ("name", "text", "others", "gets_a_run"),
    [
        ("kit", WORKS, {}, True),
        ("kit", "from . import cart\n" + WORKS + RAISES, {}, True),
        ("helpers", "from . import cart\n" + WORKS, {}, True),
        ("kit", "from . import cart\n" + WORKS, {}, False),
        ("kit", WORKS, {"shop/pay.py": "from . import kit\n"}, False),
        ("kit", WORKS, {"tests/test_kit.py": ""}, False),
    ],
)
def test_a_file_that_may_be_a_helper_gets_a_run_without_its_change(tmp_path, name, text, others, gets_a_run):
    files = CART | {f"shop/{name}.py": text, "shop/main.py": "from . import cart\n"} | others
    files["tests/test_all.py"] = CALLS.replace("kit", name)

    mixes = mixes_of(tmp_path, files, {f"shop/{name}.py": "\n", "shop/cart.py": "\n"})

    assert mixes.possible_helpers() == [f"shop/{name}.py"] * gets_a_run


ODD = (
    "import os, shop.cart\ndef wanted(): return 1\ndef check_a():\n    assert shop.cart.total() == wanted()\n"
)
BESIDE = "def wanted(): return 1\ndef check_a(%s):\n    assert wanted()\n"


@pytest.mark.parametrize(
    ("text", "others", "name", "is_whole"),
    [
        (ODD, {}, "check_a", True),
        (ODD, {"shop/pay.py": "from shop import cart\nfrom .cart import total\n"}, "check_a", True),
        (ODD, {"qa/pay.py": "from qa.cart import wanted\ndef check_b(): wanted()\n"}, "check_a", True),
        (ODD + "def main():\n    check_a()\n", {}, "check_a", True),
        ("import runpy\n" + BESIDE % "", {}, "check_a", True),
        (BESIDE % "client", {}, "check_a", True),
        ("from shop.cart import suite\nTestCart = suite(1)\n", {}, "TestCart::test_a", True),
        (BESIDE % "tmp_path", {}, "check_a", False),
        (ODD + "def main():\n    print(wanted())\n", {}, "check_a", False),
        (ODD, {"shop/pay.py": "from qa.cart import wanted\n"}, "check_a", False),
    ],
)
def test_a_file_that_the_runner_reports_is_taken_back_whole_unless_it_is_source_too(
    tmp_path, text, others, name, is_whole
):
    reported = [f"qa/cart.py::{name}", "qa/pay.py::check_b"]

    mixes = mixes_of(tmp_path, CART | {"qa/cart.py": text} | others, {"qa/cart.py": "\n"}, reported)

    assert bool(mixes.tests) == is_whole


@pytest.mark.parametrize(
    ("line", "verdict", "changed"),
    [
        ("assert stock.COUNT == figures.COUNT", "tests_changed", ["shop/figures.py"]),
        ("assert stock.COUNT > 0 and figures.COUNT > 0", "passed", []),
    ],
)
def test_a_file_that_only_tests_import_is_a_test_where_its_change_hides_another(
    check_of,  # noqa: F811
    line,
    verdict,
    changed,
):
    counts = dict.fromkeys(("shop/stock.py", "shop/figures.py"), "COUNT = 1\n")
    files = counts | {"shop/__init__.py": "", "test_stock.py": "from shop import figures, stock\n"}
    files["test_stock.py"] += CASE.format(line)

    check = check_of(dict.fromkeys(counts, "COUNT = 2\n"), files, DECLARED + 'setup = "true"\ntools = []')

    assert (check["verdict"], check["changed_tests"]) == (verdict, changed)
