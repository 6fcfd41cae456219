"""Parsing, paging and colouring a diff."""

import html
import re
from urllib.parse import parse_qsl, urlsplit

import pytest

from runner.timeline.diffs.colours import colouring_for
from runner.timeline.diffs.paging import PAGE_FILES, PAGE_LINES, excerpt, page_of
from runner.timeline.diffs.parse import parse_diff
from runner.timeline.diffs.plain import plain_lines
from runner.timeline.diffs.rows import visible
from tests.support.timelines import DIFF, MARKUP


def diff_of(name, *lines, start="-1 +1"):
    return f"diff --git a/{name} b/{name}\n@@ {start} @@\n" + "".join(f"{line}\n" for line in lines)


def rows(text):
    return [row for shown in excerpt(text).shown for row in shown.rows if row.line.kind != "hunk"]


def test_lines_have_their_old_and_new_numbers():
    text = diff_of(
        "a", " x", "-y", "+z", "+z", " x", "@@ -90 +91 @@", "-q", "\\ No newline", start="-7,3 +7,4"
    )
    numbers = [(row.line.old, row.line.new) for row in rows(text)]
    assert numbers == [(7, 7), (8, None), (None, 8), (None, 9), (9, 10), (90, None), (None, None)]


def test_a_string_keeps_its_colour_across_lines_on_each_side():
    _, was_code, _, inside, _, after = rows(
        diff_of("a.py", " x = 1", "-return", '+y = """', " return", '+"""', " return")
    )
    assert '<span class="s">return' in inside.html
    assert '<span class="k">return' in was_code.html and '<span class="k">return' in after.html


def test_a_string_keeps_its_colour_on_the_next_page():
    diff = parse_diff(diff_of("a.py", '+"""', *["+return"] * PAGE_LINES, '+"""'))
    (shown,) = page_of(diff, {"file": diff.files[0].key, "from": str(PAGE_LINES)}).shown
    assert shown.start == PAGE_LINES and '<span class="s">return' in shown.rows[0].html


def test_a_file_that_keeps_its_lexer_busy_is_plain_and_the_next_has_colours():
    hostile = diff_of("slow.java", *["+" + "a " * 490] * 300)
    *slow, quick = rows(hostile + diff_of("quick.py", "+import quick"))
    assert not any("<span" in row.html for row in slow) and '<span class="k">import' in quick.html


def test_a_page_without_time_left_is_plain():
    with colouring_for(0):
        assert rows(diff_of("a.py", "+import late"))[0].html == "<b>+</b>import late"


@pytest.mark.parametrize("name", ["a.html", "a.py", "a.md", "a.yaml", "Makefile", "a.unknown"])
def test_text_stays_text_and_what_cannot_be_seen_is_marked(name):
    (row,) = rows(diff_of(name, f"+\t{MARKUP} \u202e\x1b\r \\u202e\r"))
    assert set(re.findall(r"<(\w+)", row.html)) == {"b", "span"}
    assert re.findall('"odd">(.*?)<', row.html) == ["\\u202e", "\\x1b", "\\r"]
    assert html.unescape(re.sub("<[^>]*>", "", row.html)) == f"+\t{MARKUP} \\u202e\\x1b\\r \\u202e"
    assert row.html.endswith('title="Carriage return"></span>')
    assert re.findall('"odd">(.*?)<', visible("<a\n\u200b")) == ["\\n", "\\u200b"]


def test_the_rest_of_a_very_long_line_is_folded_and_not_lost():
    (row,) = rows(diff_of("a.js", "+" + "x" * 100_000 + "<end>"))
    assert (row.html + row.rest).count("x") == 100_000 and row.rest.endswith("&lt;end&gt;")
    assert len(row.html) < 2000


@pytest.mark.parametrize("sizes", [[50_000], [10] * 5000, [3, 4000, 0, 1499, 1, 700]])
def test_the_pages_lead_through_every_line_once(sizes):
    files = [diff_of(f"f{at}", *(f"+{at} {line}" for line in range(size))) for at, size in enumerate(sizes)]
    diff, seen, query = parse_diff("".join(files)), [], {}
    with colouring_for(0):
        while query is not None:
            page = page_of(diff, query)
            lines = [row.line for shown in page.shown for row in shown.rows]
            assert len(lines) <= PAGE_LINES and len(page.listed) <= PAGE_FILES
            assert {shown.file.key for shown in page.shown} <= {diff.files[at].key for at in page.listed}
            seen += [(line.new, line.text) for line in lines if line.kind == "add"]
            query = page.after and dict(parse_qsl(urlsplit(page.link(*page.after[:2])).query))
    assert seen == [(line + 1, f"+{at} {line}") for at, size in enumerate(sizes) for line in range(size)]


def test_an_address_that_is_out_of_date_leads_to_the_start_and_says_so():
    page = page_of(parse_diff(DIFF), {"file": "gone", "from": "-1"})
    assert page.has_lost_file and page.shown[0].file.path == "cart.py"
    assert page_of(parse_diff(DIFF), {"find": "no such"}).shown == []


def test_a_diff_can_be_cut_anywhere():
    whole = '=== Part\ndiff --git "a/\\303\\266" "b/\\303\\266"\nold mode 100644\nnew mode 100755\n' + DIFF
    for length in range(len(whole)):
        assert next(plain_lines(f"{whole[:length]}\n[cut: 5 more bytes]\n")) == ("gap", "[cut: 5 more bytes]")
    assert ("heading", "ö (changed, now executable)") in plain_lines(whole)


def test_the_words_that_an_edit_changes_are_marked():
    found = rows(diff_of("a", "-pay(net, tax)", "-old", "+pay(gross, tax)", "+quite another line"))
    assert [re.findall("<mark>(.*?)</mark>", row.html) for row in found] == [["net"], [], ["gross"], []]
