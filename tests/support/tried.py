"""A finished task with real checkouts, made without a container."""

from runner.app import App
from runner.store.attachments import File
from runner.store.events.task import ChangesListed, CheckoutOpened, RunEnded, RunStarted, TriesJudged
from runner.store.run_state import ChangeLists
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.tasks.repos import Repo

NOTE = File("note.txt", b"A note")


def tried(repo, tries=2, status="done", kind="code", **request):
    """Try N has written N into the file `a`, and reports `Try N`. The first is the best."""
    app = App()
    asked = TaskRequest(kind, "Fix the total", tries=tries if kind == "code" else 1, **request)
    with app.tasks.begin(asked, [NOTE]) as record:
        for number in range(1, tries + 1):
            checkout, run = app.repos.open(Repo(str(repo))).checkout, f"r-{number}"
            (checkout.path / "a").write_text(f"{number}\n")
            for event in (
                CheckoutOpened(path=str(checkout.path), project=checkout.project),
                RunStarted(run=run, kind="sub", checkout=str(checkout.path)),
                RunEnded(run=run, status=status, result=f"Try {number}", error=None, turns=1, tool_calls=1),
                ChangesListed(run=run, changes=ChangeLists(("a",)), tree=f"tree-{number}"),
            ):
                record.log.append(event)
        if asked.tries > 1:
            record.log.append(TriesJudged(best=record.fold().checkouts[0]))
        record.end(Outcome(status, "Try 1"))
    return record
