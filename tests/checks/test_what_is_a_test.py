"""Files whose names mislead, and names that must not be told."""

from types import SimpleNamespace

import pytest

from runner.checkout.core.git import Git
from runner.checks.edits import Edits
from tests.support.cart_fixtures import DECLARED, FILES
from tests.support.git import commit_files, git, make_repo, write_files

pytestmark = pytest.mark.more

CASE = "import os, unittest\nclass T(unittest.TestCase):\n    def test_a(self):\n        {}\n"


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

    edits = Edits(SimpleNamespace(git=Git.at(repo / ".git")), base, commit, "make test")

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

    edits = Edits(SimpleNamespace(git=Git.at(repo / ".git")), base, commit, "make test")

    assert edits.tests == ({path} if is_among_the_tests else set())
