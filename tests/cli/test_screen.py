"""What reaches a person's terminal from a sandbox."""

import pytest

from runner.cli.screen import Screen

DRAWING = "\x1b[38;5;153mgrün\x1b[39m\r\n\x1b[2K\x1b[1A\x1b7\x1b8\x1b[?25l\x1b[?2004h\x07".encode()


def through(screen, data, step):
    return b"".join(screen.filtered(data[start : start + step]) for start in range(0, len(data), step))


@pytest.mark.parametrize("step", [1, 1000])
@pytest.mark.parametrize(
    "sequence",
    [
        "\x1b]52;c;aGk=\x07",
        "\x1b]52;c;?\x1b\\",
        "\x1b]0;a title\x07",
        "\x1b]8;;https://example.com\x1b\\",
        "\x1bP$qm\x1b\\",
        "\x1b_Ga=T,t=f;L2V0Yw==\x1b\\",
        "\x1b[21t",
        "\x1b[5i",
        "\x1b[>1u",
        "\x1b[?1049;3h",
        "\x1bc",
        "\x1b\x1b[5i",
        "\x05",
        "\x9d",
    ],
)
def test_only_what_draws_gets_through_however_it_is_cut_up(sequence, step):
    assert through(Screen(), DRAWING + sequence.encode() + DRAWING, step) == DRAWING * 2


def test_a_sequence_that_never_ends_hides_nothing_for_long():
    shown = through(Screen(), b"\x1b]52;c;" + b"A" * 10_000 + b"\x07end", 100)

    assert b"\x1b" not in shown and shown.endswith(b"end")


def test_the_full_screen_is_left_only_if_a_program_has_left_it_on():
    screen = Screen()
    screen.filtered(b"\x1b[?1049h\x1b[?1049l")
    assert b"1049" not in screen.reset()

    screen.filtered(b"\x1b[?1049h")
    assert screen.reset().startswith(b"\x1b[?1049l")
