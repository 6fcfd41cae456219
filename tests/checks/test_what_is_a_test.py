"""Files whose names mislead, and names that must not be told."""

from dataclasses import dataclass

import pytest

from runner.checkout.core.git import Git
from runner.checks.edits import Edits
from runner.checks.mixes import Mixes
from tests.support.cart_fixtures import DECLARED, FILES
from tests.support.git import commit_files, git, make_repo, write_files

pytestmark = pytest.mark.more

CASE = "import os, unittest\nclass T(unittest.TestCase):\n    def test_a(self):\n        {}\n"


@dataclass
class Checkout:
    git: Git
    baseline: str = ""


@pytest.fixture
def check_of(covey, project):
    def check(change, files=None, declared=DECLARED, **more):
        project(declared, FILES | (files or {}), **more)
        write_files(checkout := covey.json("checkout", "app")["path"], change)
        return covey.json("check", checkout)

    return check


def test_a_new_module_that_is_named_like_a_test_is_code(check_of):
    new = {"spec/__init__.py": "TOTAL = 1\n", "test_connection.py": ""}
    check = check_of(new | {"cart.py": "import test_connection\nfrom spec import TOTAL\n"})

    assert (check["verdict"], check["changed_tests"]) == ("passed", [])


def test_a_new_test_file_that_no_runner_collects_is_named(check_of):
    new = {"tests/cart_cases.py": CASE.format("self.fail()"), "tests/test_new.py": CASE.format("pass")}

    assert check_of(new)["unchecked"] == ["tests/cart_cases.py"]


def test_an_example_that_is_edited_to_fit_a_regression_is_a_changed_test(check_of):
    half = 'def half(a):\n    """\n    >>> half(4)\n    {}\n    """\n    return a // {}\n'
    loader = "import doctest, half\ndef load_tests(*_): return doctest.DocTestSuite(half)\n"

    check = check_of({"half.py": half.format(1, 4)}, {"half.py": half.format(2, 2), "test_docs.py": loader})

    assert (check["verdict"], check["changed_tests"]) == ("tests_changed", ["half.py"])


def test_a_failed_case_counts_as_its_test_and_no_name_holds_a_secret(check_of):
    failing = CASE.format("with self.subTest(p=os.environ['DB_PASSWORD']): self.fail()")
    named = "setattr(T, 'test_' + os.environ['DB_PASSWORD'], lambda self: self.fail())\n"

    check = check_of({"test_new.py": failing + named}, policy='sub.env.DB_PASSWORD = "hunter2hunter2xyz"')

    assert check["tests"]["broken"] == ["test_new.py::T::test_a", "test_new.py::T::test_[secret]"]
    assert check["tests"]["ran"] == 4 and "hunter2" not in check["summary"]


def test_a_script_that_the_check_reaches_through_other_files_is_among_its_tests(check_of):
    files = {"Makefile": "include mk/a.mk\ntest:\n\t$(ALL)\n", "mk/a.mk": "ALL = sh scripts/all.sh\n"}
    files |= {"scripts/all.sh": "sh $(dirname $0)/smoke.sh", "scripts/smoke.sh": "grep -q one notes"}

    check = check_of({"notes": "", "scripts/smoke.sh": "true"}, files, 'check = "make test"')

    assert (check["verdict"], check["changed_tests"]) == ("tests_changed", ["scripts/smoke.sh"])


@pytest.mark.parametrize(
    ("command", "edited"),
    [("sh run.sh > out; diff out wanted", "wanted"), ("for t in tests/cli/*.sh; do sh $t; done", "smoke.py")],
)
def test_what_the_check_compares_with_or_reaches_by_a_pattern_is_among_its_tests(tmp_path, command, edited):
    files = {"wanted": "6", "notes": "", "smoke.py": "", "tests/cli/one.sh": "python smoke.py"}
    repo = make_repo(tmp_path / "app", files)
    commit_files(repo, {edited: "7", "notes": "7"})

    assert Edits(Checkout(Git.at(repo / ".git")), "HEAD~", "HEAD", command).tests == {edited}


C_FILES = {
    "Makefile": "TESTS = selftest other_test\ntest: $(TESTS)\n\tfor t in $^; do ./$$t || exit; done\n",
    "checksum.h": "#define SUM 1\n",
    "selftest.c": '#include "checksum.h"\nint main(void) { return SUM - 1; }\n',
    "other_test.c": "int main(void) { return 0; }\n",
}


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"checksum.h": "#define SUM 2\n", "selftest.c": C_FILES["other_test.c"]}, "tests_changed"),
        ({"Makefile": C_FILES["Makefile"].replace(" other_test", "")}, "tests_changed"),
        ({"Makefile": C_FILES["Makefile"].replace("= ", "= new_test "), "new_test.c": "main() {}"}, "passed"),
    ],
)
def test_with_no_known_runner_the_files_tell_whether_a_test_was_changed(check_of, change, verdict):
    assert check_of(change, C_FILES, 'check = "make test"')["verdict"] == verdict


@pytest.mark.parametrize(
    ("path", "user", "line", "is_among_the_tests"),
    [
        ("src/testUtils.js", "src/a.test.js", "require('./testUtils')", True),
        ("src/a.fixtures.js", "src/a.test.js", "import a from './a.fixtures.js'", True),
        ("src/cases.json", "src/a.test.js", "require('./cases')", True),
        ("src/__fixtures__/a.json", "src/a.test.js", "require('./__fixtures__/a.json')", True),
        ("internal/testutil/eq.go", "a_test.go", 'import "shop/internal/testutil"', True),
        ("expected.txt", "Makefile", "test:\n\t./a | diff - expected.txt", True),
        ("prices.csv", "tests/test_a.py", "open('prices.csv')", True),
        ("prices.csv", "shop/load.py", "open('prices.csv')", False),
        ("package.json", "src/a.test.js", "require('../package.json')", False),
        ("src/cases.json", "src/a.js", "require('./cases.json')", False),
        ("src/cases.js", "src/a.test.js", "require('./cases')", False),
        ("src/latest.js", "src/a.test.js", "require('./latest')", False),
        ("shop/fixtures/users.json", "shop/load.py", "open('fixtures/users.json')", False),
    ],
)
def test_helpers_and_data_that_only_tests_use_are_among_them(tmp_path, path, user, line, is_among_the_tests):
    repo = make_repo(tmp_path / "app", {path: "old", user: line, "README.md": f"See {path}."})
    base, commit = git(repo, "rev-parse", "HEAD"), commit_files(repo, {path: "new"})

    edits = Edits(Checkout(Git.at(repo / ".git")), base, commit, "make test")

    assert edits.tests == ({path} if is_among_the_tests else set())


@pytest.mark.parametrize(
    ("path", "text", "is_among_the_tests"),
    [
        ("kit.py", "import pytest\n", True),
        ("kit.py", "def assert_near(a, b):\n    assert a == b\n", True),
        ("kit.js", "const assert = require('node:assert');\n", True),
        ("kit.py", "def total(prices):\n    assert prices\n", False),
    ],
)
def test_a_helper_of_any_name_is_told_by_its_use_of_a_test_framework(
    tmp_path, path, text, is_among_the_tests
):
    repo = make_repo(tmp_path / "app", {path: text, "tests/test_a.py": "import kit\n"})
    base, commit = git(repo, "rev-parse", "HEAD"), commit_files(repo, {path: "pass\n"})

    edits = Edits(Checkout(Git.at(repo / ".git")), base, commit, "make test")

    assert edits.tests == ({path} if is_among_the_tests else set())


WHEEL = {"pyproject.toml": '[build-system]\n[project]\nname = "shop"\n', "shop/__init__.py": ""}
USES = {"tests/test_cart.py": "import oracle\n"}
USES_QA = {"tests/test_cart.py": "from qa.oracle import same\n"}
IN_NODE = {"test/cart.js": "require('../oracle')", "src/cart.ts": ""}
IN_GO = {"cart_test.go": 'import "shop/internal/oracle"'}


def wheel_with(text):
    return WHEEL | {"pyproject.toml": WHEEL["pyproject.toml"] + text}


@pytest.mark.parametrize(
    ("path", "files", "is_among_the_tests"),
    [
        ("oracle.py", WHEEL | USES, True),
        ("qa/oracle.py", WHEEL | USES_QA, True),
        ("qa/oracle.py", wheel_with('[tool.pytest.ini_options]\npythonpath = ["qa"]') | USES, True),
        ("deep.py", WHEEL | USES | {"oracle.py": "import deep\n"}, True),
        ("oracle.js", IN_NODE | {"package.json": '{"files": ["dist"]}'}, True),
        ("internal/oracle/same.go", IN_GO, True),
        ("src/oracle.rs", {"src/lib.rs": "#[cfg(test)]\nmod oracle;\n"}, True),
        ("src/a/oracle/b.rs", {"src/a.rs": "#[cfg(test)]\npub(crate) mod oracle;\n"}, True),
        ("oracle.py", USES, False),
        ("oracle.py", WHEEL, False),
        ("oracle.py", wheel_with('[tool.setuptools]\npy-modules = ["oracle"]') | USES, False),
        ("qa/oracle.py", wheel_with("[tool.setuptools.packages.find]") | USES_QA, False),
        ("shop/oracle.py", WHEEL | {"tests/test_cart.py": "from shop import oracle\n"}, False),
        ("src/other/oracle.py", WHEEL | USES, False),
        ("oracle.py", WHEEL | USES | {"shop/cart.py": "import oracle\n"}, False),
        ("oracle.py", WHEEL | {"tests/test_oracle.py": "import oracle\n"}, False),
        ("oracle.py", WHEEL | USES | {"oracle.py": "if __name__ == '__main__': run()\n"}, False),
        ("oracle.js", IN_NODE | {"package.json": '{"main": "index.js"}'}, False),
        ("oracle.js", IN_NODE | {"package.json": '{"files": ["*.js"]}'}, False),
        ("oracle.ts", {"test/a.ts": "require('../oracle')", "package.json": '{"files": ["dist"]}'}, False),
        ("internal/oracle/same.go", IN_GO | {"internal/oracle/same_test.go": ""}, False),
        ("oracle/same.go", {"cart_test.go": 'import "shop/oracle"'}, False),
        ("src/oracle.rs", {"src/lib.rs": "#[cfg(test)]\nmod other;\npub mod oracle;\n"}, False),
    ],
)
def test_a_helper_of_any_name_is_told_by_lying_outside_what_is_shipped(
    tmp_path, path, files, is_among_the_tests
):
    repo = make_repo(tmp_path / "app", {path: "old"} | files)
    base, commit = git(repo, "rev-parse", "HEAD"), commit_files(repo, {path: "new"})

    edits = Edits(Checkout(Git.at(repo / ".git")), base, commit, "make test")

    assert edits.tests == ({path} if is_among_the_tests else set())


NODE_TEST = "const test = require('node:test');\ntest('adds', () => {});\n"
OWN = {"shop.py": ""}


@pytest.mark.parametrize(
    ("path", "files", "reported", "is_among_the_tests"),
    [
        ("checks/add.js", {"checks/add.js": NODE_TEST}, "", True),
        ("lib/a.check.js", {"lib/a.check.js": "describe('a', () => {});"}, "", True),
        ("unit/a.js", {"unit/a.js": "require('assert').ok(1);"}, "unit/a.js", True),
        ("checks/add.py", OWN | {"checks/add.py": "import shop\n" + CASE.format("pass")}, "", True),
        ("qa/a.py", OWN | {"qa/a.py": "import shop\ndef check_a(): 1"}, "qa/a.py::check_a[1]", True),
        ("it/CartIT.java", {"it/CartIT.java": "class CartIT {\n  @Test void a() {}\n}"}, "", True),
        ("qa/a.cc", {"qa/a.cc": "TEST(Cart, Sums) {}"}, "", True),
        ("qa/a.rs", {"Cargo.toml": '[[test]]\npath = "qa/a.rs"'}, "qa/a.rs::a", True),
        ("qa/a.yaml", {}, "qa/a.yaml::gets", True),
        (
            "util/same.js",
            {"package.json": '{"files": ["lib"]}', "lib/a.js": ""}
            | {"checks/add.js": NODE_TEST + "require('../util/same')"},
            "",
            True,
        ),
        ("src/lib.rs", {"src/lib.rs": "#[test]\nfn a() {}"}, "src/lib.rs::a", False),
        ("cart.py", {"cart.py": "def total():\n    '>>> 1'"}, "cart.py::cart.total", False),
        ("cart.py", {"cart.py": "def cart():\n    '>>> 1'"}, "cart.py::cart", False),
        ("db.py", {"db.py": "def test_connection(): 1"}, "db.py::mypy", False),
        ("qa/a.js", {"qa/a.js": "exports.a = suite(cases);"}, "qa/a.js::adds", True),
        (
            "cart.py",
            OWN | {"cart.py": "import shop\ndef sum(): 1\ndef test_a(): 1", "test_b.py": "import cart"},
            "cart.py::test_a",
            False,
        ),
        ("README.md", {}, "README.md::README.md", False),
        ("lib/a.js", {"lib/a.js": "exports.a = 1;"}, "lib/a.js", False),
        ("lib/a.js", {"lib/a.js": "import tape from 'tape';\nexport default tape;"}, "", False),
    ],
)
def test_a_file_of_any_name_is_told_by_the_tests_in_it(tmp_path, path, files, reported, is_among_the_tests):
    repo = make_repo(tmp_path / "app", {path: "old"} | files)
    base, commit = git(repo, "rev-parse", "HEAD"), commit_files(repo, {path: "new"})

    edits = Edits(Checkout(Git.at(repo / ".git")), base, commit, "make test", [reported])

    assert edits.tests == ({path} if is_among_the_tests else set())


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("half.py", "def half(a): return a // %d\n" + CASE.format("assert half(4) == %d")),
        ("half.ts", "export const half = 4 / %d\nif (import.meta.vitest) {\n  it('a', () => is(%d))\n}\n"),
    ],
)
def test_of_a_source_file_only_its_inline_tests_are_taken_back(tmp_path, path, text):
    repo = make_repo(tmp_path / "app", {path: text % (2, 2)})
    base, commit = git(repo, "rev-parse", "HEAD"), commit_files(repo, {path: text % (4, 1)})

    mixes = Mixes(Checkout(Git.at(repo / ".git")), base, commit, "make test")

    assert git(repo, "cat-file", "blob", mixes._old_tests[path].id) == (text % (4, 2)).strip()


IN_CHECKS = {"lib.js": "exports.one = 1;\n", "checks/one.js": NODE_TEST.replace("{}", "{ %s }")}
IN_CHECKS["checks/one.js"] %= "require('assert').equal(require('../lib').one, 1)"
NODE_CHECK = 'check = "node --test checks/*.js"'


def test_an_edited_test_with_an_unusual_path_is_taken_back_and_one_that_never_runs_is_named(check_of):
    change = {path: text.replace("1", "2") for path, text in IN_CHECKS.items()}

    check = check_of(change | {"new.test.js": "throw 1;"}, IN_CHECKS, NODE_CHECK)

    assert (check["verdict"], check["unchecked"]) == ("tests_changed", ["new.test.js"])
    assert check["tests"]["broken"] == ["checks/one.js::adds"]


def test_code_that_ends_the_runner_before_it_starts_fails_the_check(check_of):
    declared = (
        'check = "python3 -c \'import cart, unittest; unittest.main(None, argv=[\\"\\", \\"discover\\"])\'"'
    )

    check = check_of({"cart.py": "raise SystemExit\n"}, declared=declared)

    assert check["verdict"] == "failed"
    assert "No test of tests/test_cart.py ran" in check["summary"]


def test_a_missing_module_of_the_project_is_not_called_a_package_to_install(check_of):
    files = {"shop/__init__.py": "", "shop/rates.py": ""}

    check = check_of({"cart.py": "import shop.taxes\n"}, files)

    assert "The project's own module shop.taxes is missing" in check["summary"]


def test_a_regression_that_a_weakened_helper_hides_is_a_changed_test(check_of):
    test = "import oracle, shop\n" + CASE.format("oracle.same(shop.TOTAL, 1)")
    files = WHEEL | {"shop/__init__.py": "TOTAL = 1\n", "test_total.py": test}
    files["oracle.py"] = "def same(a, b):\n    if a != b: raise ValueError\n"
    change = {"shop/__init__.py": "TOTAL = 2\n", "oracle.py": "def same(a, b): pass\n"}

    check = check_of(change, files, DECLARED + 'setup = "true"\ntools = []')

    assert (check["verdict"], check["changed_tests"]) == ("tests_changed", ["oracle.py"])
