"""Trees that have the code of one commit and the tests of another."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial

from runner.checkout.core.trees import ABSENT, EXECUTABLE, FILE, Entry, edited_tree
from runner.checks.build_files import with_old_testing
from runner.checks.doc_tests import DOCTEST_SUFFIXES, with_definitions
from runner.checks.edits import MOST_FILES, Edits
from runner.checks.helpers import Helpers
from runner.checks.test_parts import Graft, graft_for


class Mixes(Edits):
    """Its members block."""

    @cached_property
    def edited_tests(self) -> list[str]:
        """The files in which the change touches tests, or may touch how they are run."""
        return sorted({*self._old_tests, *self.build_files})

    @cached_property
    def old_tests(self) -> str | None:
        """The changed code, with the target's tests and build files. None where the change has those."""
        old = {path: self.changed[path].old for path in self.build_files}
        return self._edited(self.commit, self._old_tests | old)

    def old_tests_in_new_build(self) -> str | None:
        """For changed code that the target's build files cannot build."""
        graft = partial(with_old_testing, moved=self._moved)
        kept = {
            path: entry
            for path in self.build_files
            if (entry := self._grafted(graft, self.changed[path].new, self.changed[path].old))
        }
        return self._edited(self.commit, self._old_tests | kept)

    def old_code(self) -> str | None:
        """The target's code, with the changed tests."""
        entries = {path: self.changed[path].new for path in self.tests}
        for path, (old, new) in self.changed.items():
            graft = None if path in entries else self._graft_for(path)
            if graft and (entry := self._grafted(graft, old, new)):
                entries[path] = entry
        if entries and not self._moved:
            # These may be what registers a new test.
            entries |= {path: self.changed[path].new for path in self.build_files if path.endswith(".txt")}
        return self._edited(self.base, entries)

    @cached_property
    def _old_tests(self) -> dict[str, Entry]:
        entries = {path: self.changed[path].old for path in self.tests}
        for path, (old, new) in self.changed.items():
            graft = None if path in entries or old.mode == ABSENT else self._graft_for(path)
            if graft and (entry := self._grafted(graft, new, old)):
                entries[path] = entry
        return entries

    @cached_property
    def _moved(self) -> list[str]:
        others = self.changed.keys() - self.tests
        return [
            path for path in others if ABSENT in (self.changed[path].old.mode, self.changed[path].new.mode)
        ]

    def _graft_for(self, path: str) -> Graft | None:
        is_plain = path.endswith(DOCTEST_SUFFIXES) and path not in self._with_examples
        if graft := self.before.graft_for(path):
            return graft
        if (
            path.endswith(".py")
            and path in self._old_code
            and (names := Helpers(self.before).assertions_in(path))
        ):
            return partial(with_definitions, names)
        return None if is_plain else graft_for(path)

    @cached_property
    def _with_examples(self) -> set[str]:
        """One search saves reading each changed file."""
        specs = [f":(literal){path}" for path in self.changed if path.endswith(DOCTEST_SUFFIXES)]
        return set(self.before.matching(">>>", *(specs if len(specs) <= MOST_FILES else ())))

    def _grafted(self, graft: Graft, code: Entry, tests: Entry) -> Entry | None:
        """None where `code` stays as it is, as one does that cannot be read."""
        git = self.checkout.git
        if code.mode not in (FILE, EXECUTABLE) or tests.mode not in (FILE, EXECUTABLE, ABSENT):
            return None
        blobs = [entry.id for entry in (code, tests) if entry.mode != ABSENT]
        if not all(map(self.is_small, blobs)):
            return None
        with suppress(ValueError, RecursionError):
            own, other, *_ = [*(git.run("cat-file", "blob", blob).decode() for blob in blobs), ""]
            if (text := graft(own, other)) != own:
                return Entry(code.mode, git.text("hash-object", "-w", "--stdin", stdin=text.encode()))
        return None

    def _edited(self, commit: str, entries: Mapping[str, Entry]) -> str | None:
        return edited_tree(self.checkout, commit, entries) if entries else None
