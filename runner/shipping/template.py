"""A repository's template for descriptions, as the target branch has it. It blocks."""

import re
from dataclasses import dataclass

from runner.base.text import cut, decode, paragraphs, printable
from runner.checkout.core.git import split_nul
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.branches import followed, last_seen
from runner.config.settings import Settings

_MAX_BYTES = 1 << 20
_MAX_CHARACTERS = 8_000
_NAME = "pull_request_template"
_FILES = {
    "github": [f"{at}{_NAME}{end}" for at in (".github/", "", "docs/") for end in (".md", ".txt", "")],
    "gitlab": [],
    "gitea": [
        f"{at}{_NAME}{end}"
        for at in ("", ".forgejo/", ".gitea/", ".github/", "docs/")
        for end in (".md", ".yaml", ".yml")
    ],
}
"""In lower case, and in the order in which the forge looks."""
_FOLDERS = {
    "github": [f"{at}{_NAME}/" for at in (".github/", "", "docs/")],
    "gitlab": [".gitlab/merge_request_templates/"],
    "gitea": [],
}
"""A person chooses among these. The host takes the default, or the only one."""
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


@dataclass(frozen=True)
class Template:
    path: str
    text: str

    def added_to(self, description: str) -> str:
        """A description that has none of its lines gets it to fill in, as a person's would."""
        lines = {line for line in map(str.strip, self.text.splitlines()) if any(map(str.isalpha, line))}
        is_followed = not lines.isdisjoint(map(str.strip, description.replace("[x]", "[ ]").splitlines()))
        is_form = self.path.endswith((".yaml", ".yml"))
        return description if is_followed or is_form else paragraphs(description, self.text)


def template_of(settings: Settings, checkout: Checkout) -> Template | None:
    """Never the checkout's own files, which a run may have written."""
    project = settings.projects.get(checkout.project or "")
    if not (project and project.forge):
        return None
    last = followed(checkout)
    tips = last_seen(checkout, last.target if last and last.target else checkout.ref)
    files = _files(checkout, tips[0]) if tips else {}
    if (path := _chosen(project.forge, list(files))) is None:
        return None
    text = printable(decode(checkout.git.run("cat-file", "blob", files[path]), "replace"))
    text = _FRONT_MATTER.sub("", text) if path.endswith(".md") else text
    return Template(path, cut(text.strip(), _MAX_CHARACTERS)) if text.strip() else None


def _files(checkout: Checkout, commit: str) -> dict[str, str]:
    """The blobs of the plain files that could be a template, by their paths in lower case."""
    git, found = checkout.git, {}
    tops = split_nul(git.run("ls-tree", "-z", "--name-only", commit))
    wanted = [
        top for top in tops if top.lower().startswith((".git", ".forgejo", _NAME)) or top.lower() == "docs"
    ]
    for row in split_nul(git.run("ls-tree", "-rzl", commit, "--", *wanted)) if wanted else ():
        facts, _, path = row.partition("\t")
        mode, _, blob, size = facts.split()
        if mode.startswith("100") and int(size) <= _MAX_BYTES:
            found[path.lower()] = blob
    return found


def _chosen(forge: str, paths: list[str]) -> str | None:
    names = list(_FILES[forge])
    for folder in _FOLDERS[forge]:
        inside = [path for path in paths if path.startswith(folder) and path.endswith(".md")]
        names += [f"{folder}default.md", *inside * (len(inside) == 1)]
    return next((name for name in names if name in paths), None)
