"""What people write on a conversation's issue and on its request is one stream, in the order of time."""

import heapq
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from runner.forges.cues import Cue


class Turn(NamedTuple):
    """Cues that follow each other on one item."""

    source: int
    cues: list[Cue]
    later_stop: Cue | None = None


def in_turns(sources: Sequence[Sequence[Cue]]) -> list[Turn]:
    """Each source has one item's cues, oldest first. The first source gets a turn even without any."""
    marked = ([(source, cue) for cue in cues] for source, cues in enumerate(sources))
    stream = heapq.merge(*marked, key=lambda one: one[1].position)
    rows = [(source, [cue for _, cue in row]) for source, row in groupby(stream, lambda one: one[0])]
    rows = rows if sources[0] else [(0, []), *rows]
    stops = [(at, cue) for at, (_, cues) in enumerate(rows) for cue in cues if cue.is_stop]
    return [Turn(*row, next((cue for at, cue in stops if at > own), None)) for own, row in enumerate(rows)]
