"""Which work belongs to a task that is resumed or taken from the queue."""

from runner.errors import RefusedError
from runner.record.model import TaskRequest
from runner.tasks.lifecycle import Work


def work_for(request: TaskRequest) -> Work:
    match request.kind:
        case "run":
            from runner.tasks.outer import work_alone

            return work_alone
        case "code":
            from runner.tasks.code import Code

            return Code()
        case "team":
            from runner.team.work import work_as_team

            return work_as_team
        case _:
            raise RefusedError(f"This task cannot be resumed. Run it again with `covey {request.kind}`.")
