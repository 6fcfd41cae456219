"""The names of branches that forges, hosting services and teams commonly deploy from or protect."""

import re

ORDINARY_NAMES = ("zq-any-name", "zq/any-name")
"""What holds for these holds for any branch, and so makes none special."""

_SPECIAL = re.compile(
    r"main|master|trunk|default|dev|devel|develop|development|next|beta|alpha|canary|nightly|latest|stable"
    r"|(pre-?)?prod(uction)?|live|stage|staging|uat|qa|preview|((gh|gl|cf)-)?pages|releases?|deploy|publish"
    r"|(releases?|stable|deploy|prod|production|staging|env|environments?|maintenance|support)/.*"
    r"|(dependabot|renovate|gh-readonly-queue|changeset-release)/.*|release-please--.*|deploy-(prod|stag).*"
    r"|(release[-_]?|stable[-_]?)v?\d.*|v\d+|v?\d+(\.(\d+|x))+|[\d.-]+-stable",
    re.IGNORECASE,
)


def usual_role(branch: str) -> str | None:
    """Why a push to a branch of this name may do more than offer a change."""
    is_special = _SPECIAL.fullmatch(branch.removeprefix("refs/heads/"))
    return f"a branch named {branch} is commonly deployed, released or protected" if is_special else None
