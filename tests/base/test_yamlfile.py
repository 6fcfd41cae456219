import pytest

from runner.base.errors import UsageError
from runner.base.yamlfile import Tagged, parse_yaml, parse_yaml_documents


def test_scalars_stay_as_they_were_written():
    text = "on: [3.10, no, 010, 2024-01-01, 5432:5432, 'null', ~]\nempty:\nnull: x"
    assert parse_yaml(text, "ci.yml") == {
        "on": ["3.10", "no", "010", "2024-01-01", "5432:5432", "null", None],
        "empty": None,
        "null": "x",
    }


def test_a_files_own_tags_survive_and_pythons_build_nothing():
    text = "a: !reference [.setup, script]\nb: !!python/object/apply:os.getcwd []"
    assert parse_yaml(text, "ci.yml") == {"a": Tagged("!reference", [".setup", "script"]), "b": []}


def test_own_keys_win_over_merged_ones_and_the_first_merged_over_the_second():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}"
    assert parse_yaml(text, "ci.yml")["c"] == {"x": "3", "y": "1", "z": "2"}


def test_the_last_document_counts():
    assert parse_yaml_documents("a: 1\n---\nb: 2", "ci.yml") == [{"a": "1"}, {"b": "2"}]
    assert parse_yaml("a: 1\n---\nb: 2", "ci.yml") == {"b": "2"}
    assert parse_yaml("# nothing", "ci.yml") is None


def chain(first, link, length):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {link(n)}\n" for n in range(length))


BAD = {
    "malformed": ("a: 1\nb: [1, 2\nc: d: e", r"ci.yml:3: Not valid YAML"),
    "many aliases": (chain("[x]", lambda n: f"[{f'*a{n},' * 9}]", 30), "100,000 values"),
    "long aliases": (chain("x" * 500_000, lambda n: f"[{f'*a{n},' * 9}]", 2), "8 MiB"),
    "deep": ("[" * 400_000, "nest"),
    "deep through aliases": (chain("x", lambda n: f"[*a{n}]", 100), "nested deeper"),
    "a circle": ("a: &a [*a]", "names no anchor"),
    "huge": ("a: b\n" * 300_000, "1 MiB"),
    "binary": ("a: \0", "UTF-8"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_is_refused_with_its_cause(kind):
    text, cause = BAD[kind]
    with pytest.raises(UsageError, match=cause):
        parse_yaml(text, "ci.yml")
