"""The words of a request: what closes an issue, the template, and a sub-run's last message."""

import pytest

from runner.shipping.closing import closing_nothing, with_link
from runner.shipping.template import Template, template_of
from runner.shipping.wording import Wording
from tests.support.git import write_files
from tests.support.git_site import Site

FIXES_OTHERS = [
    *("Fixes #2", "Fixes: #12", "Fixes team/shop#1", "Fixes issue #2", "Fixes GH-2", "Fixes\n#2", "Fixes !2"),
    *(
        "**Fixes** [#2](x)",
        "Fixes https://git.example.com/team/shop/-/issues/2",
        "Fixes \\#2",
        "Fixes &#35;2",
    ),
    *("Fixes #1, #2", "Fixes #1 and #2", "Fixes #1#2"),
]


@pytest.mark.parametrize("text", FIXES_OTHERS)
def test_a_word_that_would_close_another_issue_only_refers_to_it(text):
    assert closing_nothing(text, "#1") == text.replace("Fixes", "Refs")


@pytest.mark.parametrize("word", ["close", "closing", "fixed", "resolves", "implements", "reopens"])
def test_each_forges_words_count(word):
    assert closing_nothing(f"It {word} #2") == "It refs #2"


@pytest.mark.parametrize("text", ["Fixes #1.", "Fix UTF-8 (#2)", "The prefix #2", "Fix the total of #2"])
def test_the_own_issue_and_other_prose_stay(text):
    assert closing_nothing(text, "#1") == text


def test_the_link_stands_once_and_first():
    assert with_link("Closes #1", "Why\n\nCloses #1.") == "Closes #1\n\nWhy"


@pytest.mark.parametrize(
    ("forge", "files", "chosen"),
    [
        ("github", ["docs/pull_request_template.md", ".github/PULL_REQUEST_TEMPLATE.md"], 1),
        ("github", [".github/PULL_REQUEST_TEMPLATE/a.md", ".github/PULL_REQUEST_TEMPLATE/b.md"], None),
        (
            "gitlab",
            [".gitlab/merge_request_templates/Bug.md", ".gitlab/merge_request_templates/Default.md"],
            1,
        ),
        ("gitlab", [".gitlab/merge_request_templates/Bug.md", ".github/pull_request_template.md"], 0),
        ("gitea", [".gitea/pull_request_template.yaml"], 0),
    ],
)
def test_the_template_is_the_one_that_the_forge_would_offer_and_never_a_runs(tmp_path, forge, files, chosen):
    site = Site(tmp_path.resolve())
    repo = site.repo({path: f"# {path}\n" for path in files}, bare=True)
    site.configure({"shop": {"url": str(repo), "forge": forge}})
    checkout = site.checkout("shop")
    write_files(checkout.path, dict.fromkeys(files, "By a run"))

    found = template_of(site.settings, checkout)

    assert (found and found.text) == (None if chosen is None else f"# {files[chosen]}")


def test_a_description_that_ignores_the_template_gets_it_to_fill_in():
    template = Template("t.md", "## Why\n\n---\n- [ ] Tested")

    assert template.added_to("Done\n---") == f"Done\n---\n\n{template.text}"
    assert template.added_to("- [x] Tested") == "- [x] Tested"


def test_a_last_message_can_name_a_subject_a_title_and_a_description():
    message = (
        "Done.\n**Commit subject:** Round up\nRequest title: `Round`\nRequest description:\n## Why\nCents"
    )

    assert Wording.of(message) == Wording("Done.", "Round up", "Round", "## Why\nCents")
    assert Wording.of("Done.") == Wording("Done.", None, None, None)
