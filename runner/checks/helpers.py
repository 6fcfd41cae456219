"""Which code is there for the tests, though neither its name nor its folder says so."""

import re
from contextlib import suppress
from dataclasses import dataclass

from runner.checks.assertions import Role, roles
from runner.checks.holders import Holders, stem_of
from runner.checks.test_parts import CODE_SUFFIXES, IMPORTED_SUFFIXES, is_test
from runner.checks.unshipped import is_compiled_only_for_tests, unshipped_part
from runner.environments.stated.tasks import UNREADABLE

_MOST_HELPERS = 20
_NAMED_LIKE_A_HELPER = re.compile(r"(?i)helper|support|factor(y|ies)|fake|stub|oracle|expect|assert|matcher")
_NAMED_LIKE_AN_ANSWER = re.compile(r"(?i)expect|golden|baseline|snapshot|answer|vectors")
# A test expects the function to fail, or is named after it.
_TESTS_IT = (
    r"(?i)(raises|throws|rejects)\w*\(.*(:\n.*|\{\n.*)?\bNAME\b|\bNAME\(.*\.toThrow"
    r"|(\bnot |!|assertFalse\()[\w.]*\bNAME\(|\bdef test_NAME\("
)
_GIVES_IT_LITERALS = r"""|\bNAME\(([-\d., \[\]]|'[^'\n]*'|"[^"\n]*")+\)"""
_IS_RUN = r"^#!|__main__|require\.main|import\.meta\.main|^package main"


@dataclass(frozen=True)
class Helpers:
    """Its members block."""

    target: Holders

    def includes(self, path: str) -> bool:
        return self._is_unshipped(path) or self._is_made_of_assertions(path) or self._is_expected_values(path)

    def may_include(self, path: str) -> bool:
        """Whether only tests import it, so that it may hold what they expect, or be a part of the product.

        Ordinary code that builds on other code is left out, since it has to change along with that.
        """
        if not (path.endswith(IMPORTED_SUFFIXES) and self._is_only_for_tests(path)):
            return False
        judges = any(role != "works" for role in self._roles(path).values())
        return judges or bool(_NAMED_LIKE_A_HELPER.search(path)) or not self.target.imports_own_code(path)

    def assertions_in(self, path: str) -> set[str]:
        """The functions of a source file that assert, and that only tests call."""
        found = (name for name, role in self._roles(path).items() if role == "asserts")
        return {name for name in found if self._judges_for_tests(path, name, among_code=True)}

    def _is_unshipped(self, path: str) -> bool:
        """Whether it is no part of the product, and only tests reach it, also through more of its kind."""
        if path.endswith(".rs"):
            return is_compiled_only_for_tests(self.target.files, path)
        reached, is_used = [path], False
        for one in reached:
            part = unshipped_part(self.target.files, one) if one.endswith(CODE_SUFFIXES) else None
            if not part or len(reached) > _MOST_HELPERS or self._is_tested_itself(one, part):
                return False
            for user in {*self.target.users(one), *self.target.users(part)}:
                is_used |= self._is_test(user) and user.endswith(CODE_SUFFIXES)
                # A pyproject.toml may put it on the tests' path.
                if not (self._is_test(user) or user in reached or user.endswith("pyproject.toml")):
                    reached.append(user)
        return is_used

    def _is_made_of_assertions(self, path: str) -> bool:
        """Whether tests judge other code with it. It may be shipped all the same."""
        if path.endswith(".go"):
            takes_a_test = self.target.matching(r"^func .*\btesting\.TB?\b", f":(literal){path}")
            return bool(takes_a_test) and not self._is_tested_itself(path, path)
        found = self._roles(path)
        if not found or "works" in found.values() or self._is_tested_itself(path, path):
            return False
        is_alone = self._is_only_for_tests(path)
        used = [self._judges_for_tests(path, name, among_code=not is_alone) for name in found]
        return any(used) and (is_alone or False not in used)

    def _is_expected_values(self, path: str) -> bool:
        """Data that is written as code. Without such a name, it may as well be the product's constants."""
        is_named_so = path.endswith(IMPORTED_SUFFIXES) and _NAMED_LIKE_AN_ANSWER.search(path)
        return bool(is_named_so) and not self._roles(path) and self._is_only_for_tests(path)

    def _roles(self, path: str) -> dict[str, Role]:
        with suppress(*UNREADABLE, SyntaxError):
            return roles(path, self.target.files.text(path)) if path.endswith(IMPORTED_SUFFIXES) else {}
        return {}

    def _judges_for_tests(self, path: str, name: str, *, among_code: bool) -> bool | None:
        """None where no test calls it. It does not where code calls it, or where it is what is tested."""
        files, call = self.target.files, rf"\b{re.escape(name)}\("
        callers = self.target.matching(call, *(f"*{suffix}" for suffix in IMPORTED_SUFFIXES))
        tests = [one for one in callers if one != path and self._is_test(one)]
        if among_code and ({*callers} - {*tests, path} or len(re.findall(call, files.text(path))) > 1):
            return False
        # With nothing but literals, it can judge other code only by calling that itself.
        sign = _TESTS_IT + ("" if self.target.imports_own_code(path) else _GIVES_IT_LITERALS)
        with suppress(*UNREADABLE):
            texts = map(files.text, tests[:_MOST_HELPERS])
            if any(re.search(sign.replace("NAME", name), text) for text in texts):
                return False
        return bool(tests) or None

    def _is_only_for_tests(self, path: str) -> bool:
        importers = self.target.importers(path)
        return (
            bool(importers) and all(map(self._is_test, importers)) and not self._is_tested_itself(path, path)
        )

    def _is_tested_itself(self, path: str, part: str) -> bool:
        """A project's own tool is not shipped either. It can be run, or a test is named after it."""
        named = re.compile(rf"(?i)(^|[/_.-])({re.escape(stem_of(path))}|{re.escape(stem_of(part))})[/_.-]")
        alike = (one for one in self.target.files.below() if named.search(one.removeprefix(f"{part}/")))
        return any(map(self._is_test, alike)) or bool(self.target.matching(_IS_RUN, f":(literal){path}"))

    def _is_test(self, path: str) -> bool:
        return is_test(path) or self.target.is_test_file(path)
