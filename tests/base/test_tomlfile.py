import pytest

from runner.base.errors import UsageError
from runner.base.tomlfile import MAX_BYTES, read_toml
from runner.base.units import format_duration, format_size, parse_duration, parse_size

AWKWARD = '''\
# a = [ "
text = """one
[not.a.table]
two ""\\""""
'odd key' . "b=c" = 'x # y'
when = 2020-01-02 03:04:05Z
list = [
  1,  # ]
  [ 2, { deep = 3 } ],

  { a.b = "}", c = [] },
]
[[rule]]
x = 1
[[rule]]
[rule.when]
y = 2
[[rule.inner]]
z = ""
'''


def leaves(node, key=()):
    yield key
    if isinstance(node, dict | list):
        for name, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(value, (*key, name))


def test_every_key_has_its_line(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text(AWKWARD)
    file = read_toml(path)
    assert set(file.lines) == set(leaves(file.data)) - {()}
    expected = {
        ("odd key", "b=c"): 5,
        ("list", 1, 1, "deep"): 9,
        ("list", 2, "a", "b"): 11,
        ("rule", 1): 15,
        ("rule", 1, "when", "y"): 17,
        ("rule", 1, "inner", 0, "z"): 19,
    }
    assert {key: file.lines[key] for key in expected} == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "a.toml"
    path.write_bytes('a = """é\nb"""\nc = 1\n'.replace("\n", newline).encode(encoding))
    file = read_toml(path)
    assert (file.data, file.lines["c",]) == ({"a": "é\nb", "c": 1}, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a = 1\nmemory = 4G\n", r"a.toml:2: .*Put text in quotes"),
        ("a = “x”".encode(), r"a.toml:1: .*curly quotes"),
        ("\na\u00a0= 1".encode(), r"a.toml:2: .*U\+00A0"),
        ("\n# café".encode("cp1252"), r"a.toml:2: .*Save the file as UTF-8"),
        (b"```toml\na = 1\n```", r"a.toml:1: .*Markdown fence"),
        (b"a = 1\na = 2\n", r"a.toml:2: .*overwrite"),
        (b"a = 1\nb = [\n", r"a.toml:2: Not valid TOML"),
        pytest.param(b"a = " + b"[" * 5000, "deeply nested", id="deep"),
        pytest.param(b"#" * (MAX_BYTES + 1), "1 MiB", id="large"),
    ],
)
def test_a_file_that_cannot_be_read_gives_line_and_cause(tmp_path, content, message):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_toml(tmp_path / "a.toml")


def test_sizes_and_durations_read_as_people_write_them():
    assert {parse_size(text) for text in ("4g", "4G", "4 GiB", "4GB", "4Gi", "4096m", " 4\u00a0g ")} == {
        4 << 30
    }
    assert {parse_duration(text) for text in ("90m", "1h30m", "1.5 Hours", "1 h 30 min", "5400")} == {5400}
    assert (format_size(1536 << 20), format_duration(5400)) == ("1536 MiB", "90m")


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize("text", ["", "lots", "-1m", "1,5m", "1h30", "2 months", "1e3m"])
def test_an_unclear_amount_is_refused(parse, text):
    with pytest.raises(ValueError, match="Write it like"):
        parse(text)
