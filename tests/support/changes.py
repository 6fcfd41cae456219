"""A task with a real checkout, edited and pushed without a sandbox."""

from runner.checkout.catch_up import catch_up
from runner.checkout.publish.branches import followed, look_at
from runner.checkout.publish.plan import plan_commit
from runner.checkout.workspace import Workspace
from runner.runs.sub_run import record_changes
from runner.store.change import Pushed
from runner.store.events.task import CheckoutOpened, CommitPushed
from runner.wall.spec import sandbox_user
from tests.support import timelines
from tests.support.git import write_files
from tests.support.git_site import Site, push_plan


class Worked:
    def __init__(self, task, root, files, name="shop"):
        self.task, self.record, self.site = task, task.record, Site(root.resolve())
        self.remote = self.site.repo(files, f"{name}.git", bare=True)
        self.source = self.site.source(self.remote)
        self.workspace = Workspace(self.record.state_dir, task.id, sandbox_user())
        settings = self.site.settings.model_copy(update={"state_dir": self.record.state_dir.root})
        self.checkout = self.workspace.checkout(self.source, settings, self.site.reaped.append).checkout
        self.path = self.checkout.path
        self.record.log.append(CheckoutOpened(path=str(self.path)))

    def start(self):
        self.checkout.listing_record.unlink(missing_ok=True)
        return timelines.Run(self.task, "sub", "", checkout=str(self.path))

    def finish(self, run):
        run.log("run_ended", status="done", result="Done.", error=None, turns=1, tool_calls=0)
        record_changes(self.record, self.checkout)

    def edit(self, files):
        run = self.start()
        write_files(self.path, files)
        self.finish(run)

    def push(self):
        plan = plan_commit(self.checkout)
        commit = push_plan(self.checkout, self.source, plan)
        pushed = Pushed(str(self.path), None, self.source.url, "fix", commit, plan.tree, "main")
        self.record.log.append(CommitPushed(push=pushed))
        return commit

    def catch_up(self):
        catch_up(self.checkout, followed(self.checkout), look_at(self.checkout, self.source, "fix"))
