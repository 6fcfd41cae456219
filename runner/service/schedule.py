"""When a heartbeat is due."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim
from tzlocal import get_localzone

from runner.config.settings import Heartbeat


def next_due(beat: Heartbeat, after: float) -> float:
    """A fixed time that the clocks skip fires when they jump, and one that they repeat fires once."""
    start = datetime.fromtimestamp(after, UTC).astimezone(_zone(beat))
    # From inside a repeated hour, the next fixed time can be that hour's first pass, which is over.
    return next(due for moment in CronSim(beat.cron, start) if (due := moment.timestamp()) > after)


def _zone(beat: Heartbeat) -> tzinfo:
    return ZoneInfo(beat.timezone) if beat.timezone else get_localzone()
