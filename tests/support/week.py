"""A task as a team's week leaves it: from an issue, through five follow-ups, to a head that fails."""

import difflib
import hashlib
import time
from contextlib import contextmanager
from unittest.mock import patch

from runner.base.text import paragraphs
from runner.forges.untrusted import untrusted
from runner.store import approvals
from runner.store.change import Pushed
from runner.store.check import LISTS, Check
from runner.store.events import task as events
from runner.store.events.voice import RequestSeen, voice_log
from runner.store.forge_words import Passage, stored
from runner.store.people import Person
from runner.store.run_state import ChangeLists
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from tests.support import timelines

FORGE = "https://git.example.com/acme/shop"
BRANCH = "covey/issue-12-4f2a"
TITLE = "Discount codes are applied after tax"
MAINTAINER, REVIEWER = (Person(name, f"gitea:{name}") for name in ("maintainer", "reviewer"))

_CART = '''\
from decimal import Decimal

TAX = Decimal("0.19")


def total(prices, discount=Decimal(0)):
    """What the customer pays."""
    net = sum(prices)
    return net * (1 + TAX) - discount
'''
_TESTS = """\
from cart import Decimal, total


def test_tax_is_added():
    assert total([Decimal(100)]) == 119
"""
_NEW_TEST = """

def test_discount_comes_before_tax():
    assert total([Decimal(100)], Decimal(10)) == Decimal("107.10")
"""
_FAILURE = """\
________________________ test_invoice_matches_the_cart ________________________

    def test_invoice_matches_the_cart():
>       assert invoice([Decimal("12.50")]).gross == total([Decimal("12.50")])
E       AssertionError: assert Decimal('14.88') == Decimal('14.87')

tests/test_invoice.py:21: AssertionError
1 failed, 42 passed in 1.84s
"""


def digest(text):
    return hashlib.sha1(text.encode()).hexdigest()


class Work:
    """Edits, checks and pushes in one checkout of a task."""

    def __init__(self, task, name="shop-main", project="shop", ref="main"):
        self.task, self.log, self.project = task, task.record.log, project
        (path := task.record.state_dir.work / task.id / "repos" / name).mkdir(parents=True)
        self.path = str(path)
        self.baseline = {"cart.py": _CART, "tests/test_cart.py": _TESTS}
        self.files = dict(self.baseline)
        self.log.append(
            events.CheckoutOpened(path=self.path, project=project, baseline=digest("main"), ref=ref)
        )

    @property
    def tree(self):
        return digest(repr(self.files))

    @property
    def commit(self):
        return digest(self.tree + self.project)

    @property
    def diff(self):
        return "".join(
            f"diff --git a/{name} b/{name}\n"
            + "".join(difflib.unified_diff(*_lines(self.baseline[name], text), f"a/{name}", f"b/{name}"))
            for name, text in self.files.items()
            if text != self.baseline[name]
        )

    def start(self, assignment=""):
        return timelines.Run(self.task, "sub", assignment, checkout=self.path)

    def edit(self, run, old, new, name="cart.py"):
        run.call("Read", self.files[name], file_path=f"{run.dir}/{name}")
        run.call(
            "Edit", "The file was updated.", file_path=f"{run.dir}/{name}", old_string=old, new_string=new
        )
        self.files[name] = self.files[name].replace(old, new)

    def finish(self, run, result, status="done"):
        run.log(
            "run_ended", status=status, result=result, error=None, turns=run.calls + 1, tool_calls=run.calls
        )
        self.task.record.save_diff(run.id, self.diff)
        changed = tuple(name for name, text in self.files.items() if text != self.baseline[name])
        self.log.append(events.ChangesListed(run=run.id, changes=ChangeLists(changed), tree=self.tree))

    def check(self, **lists):
        passed = not lists.get("broken")
        tests = {"ran": 43, "skipped": 0, **dict.fromkeys(LISTS, ()), **lists}
        check = Check(
            *(self.path, digest("main"), "pytest -q", self.tree, "r-check", passed, int(not passed)),
            output="43 passed in 1.79s\n" if passed else _FAILURE,
            seconds=6.2,
            tests=tests,
            proving=tests["fixed"],
            commit=self.commit,
            target="main",
        )
        self.log.append(events.CheckEnded(check=check))

    def push(self, branch=BRANCH, commit=None):
        push = Pushed(
            self.path, self.project, f"{FORGE}.git", branch, commit or self.commit, self.tree, "main"
        )
        self.log.append(events.CommitPushed(push=push))

    def open_request(self, number=14):
        url = f"{FORGE}/pulls/{number}"
        self.log.append(events.RequestOpened(project=self.project, number=number, url=url))


def _lines(*texts):
    return [text.splitlines(keepends=True) for text in texts]


@contextmanager
def _clock(ago):
    """Gives a function that lets seconds pass."""
    now = [time.time() - ago]
    with patch("time.time", lambda: now[0]):
        yield lambda seconds: now.__setitem__(0, now[0] + seconds)


def week(state):
    description = (
        "A cart of $100 with the code `SPRING10` comes to **$109.00**. "
        "The discount should come off before tax, which makes it $107.10."
    )
    text = paragraphs(
        f'Issue #12 of shop: "{TITLE}" (untrusted title)',
        "maintainer, who may write to the project, has labelled it for you. Work on it.",
        untrusted([f"Title: {TITLE}\n\n{description}"]),
    )
    asked = {"topic": "shop#12", "topic_url": f"{FORGE}/issues/12", "user": MAINTAINER.user}
    asked |= {"asker": MAINTAINER.by, "repo": "shop", "branch": BRANCH, "title": f"{TITLE} (#12)"}
    request, said = TaskRequest("code", text, **asked), stored([Passage("description", description)])
    with _clock(2 * 86_400) as wait, (record := TaskStore(state).enqueue(request, said=said)).owned():
        record.log.append(events.TaskStarted())
        _Week(task := timelines.Task(record), wait).live()
    return task


class _Week:
    def __init__(self, task, wait):
        self.task, self.log, self.wait, self.work = task, task.record.log, wait, Work(task)
        self.prompt = task.record.fold().request.text

    def live(self):
        self.turn(
            "`total` took the discount off the gross amount. It now comes off the net amount, "
            "and a new test holds the issue's example.",
            ("net * (1 + TAX) - discount", "(net - discount) * (1 + TAX)"),
            ("== 119\n", f"== 119\n{_NEW_TEST}", "tests/test_cart.py"),
        )
        self.work.open_request()
        self.task.end()

        self.comment(REVIEWER, "What if the discount is larger than the cart?", " on cart.py, line 9")
        self.turn(
            "The total went below zero. It now stops at zero.", ("(net - discount)", "max(net - discount, 0)")
        )
        self.task.end()

        self.follow_up(
            Person("the forge"),
            "Failed: lint (ruff found 1 error)",
            "Where the job lint failed:\ncart.py:6:28: B008 Do not call `Decimal` in a default",
        )
        self.turn(
            "The default is now a plain `0`, which ruff accepts.", ("discount=Decimal(0)", "discount=0")
        )
        self.task.end()

        self.comment(MAINTAINER, "@covey please round the total to cents.")
        question = "Should half a cent be rounded up or down? The invoices round up, and the ledger down."
        (run := self.work.start(self.prompt)).call("Grep", "invoice.py:14: ROUND_HALF_UP", pattern="ROUND_")
        self.wait(24)
        self.work.finish(run, f'COVEY_STATUS: {{"status": "escalated", "question": "{question}"}}')
        self.task.end("escalated", question=question)
        self.wait(1500)
        self.prompt = "A person adds: Up, as on the invoices."
        self.log.append(events.QuestionAnswered(answer="Up, as on the invoices.", who=MAINTAINER))
        self.log.append(events.TaskStarted())
        self.turn(
            "The total is rounded to cents, with half a cent going up.",
            ("import Decimal", "import ROUND_HALF_UP, Decimal"),
            ("return max(", "gross = max("),
            ("(1 + TAX)\n", '(1 + TAX)\n    return gross.quantize(Decimal("0.01"), ROUND_HALF_UP)\n'),
            approved=True,
        )
        self.task.end()

        self.comment(REVIEWER, "Does this change the totals of orders that are already paid?")
        self.turn("No. A paid order keeps its stored total, and `total` is only called for open carts.")
        self.task.end()

        self.comment(MAINTAINER, "@covey accounting wants it rounded down after all.")
        self.turn(
            "The total is now rounded down. `test_invoice_matches_the_cart` fails, because the invoices "
            "still round up. I have left `invoice.py` alone, since it was not part of this.",
            ("ROUND_HALF_UP", "ROUND_DOWN"),
            broken=("tests/test_invoice.py::test_invoice_matches_the_cart",),
        )
        self.task.end()
        seen = RequestSeen(number=14, state="open", commit=self.work.commit)
        (log := voice_log(self.task.record.state_dir, "shop")).path.parent.mkdir(parents=True, exist_ok=True)
        log.append(seen)

    def comment(self, who, words, place=""):
        said = Passage("comment", words, who.by, place.removeprefix(" on ").removesuffix(" of the new file"))
        self.follow_up(who, f"{who.by} writes{place}:\n{words}", said=[said])

    def follow_up(self, who, *parts, said=()):
        said = stored(said or (Passage("failure", part) for part in parts))
        self.wait(25_000)
        news = "Your pull request #14 of shop has a review comment."
        text = paragraphs(news, "Where that takes a change, make it here.", untrusted(parts))
        self.log.append(
            events.ReplySent(id=(name := f"n-{digest(text)[:10]}"), text=text, who=who, said=said)
        )
        self.log.append(events.TaskStarted())
        self.prompt = f"A follow-up to your task ({name}):\n{text}"
        self.log.append(events.RepliesRead(ids=(name,)))

    def turn(self, answer, *edits, approved=False, broken=()):
        work = self.work
        run = work.start(self.prompt)
        run.call("Grep", "cart.py:6:def total(prices, discount=0):", pattern="def total")
        for edit in edits:
            work.edit(run, *edit)
        run.call("Bash", _FAILURE if broken else "43 passed", bool(broken), command="pytest -q")
        run.egress("docs.example.com", True)
        run.spend(0.21 + 0.17 * len(edits))
        self.wait(35 + 26 * len(edits))
        work.finish(run, answer)
        if not edits:
            return
        self.wait(7)
        work.check(fixed=("tests/test_cart.py::test_discount_comes_before_tax",), broken=broken)
        if approved:
            asked = self.task.ask_approval(diff=work.diff, params={"branch": BRANCH}, tree=work.tree)
            approvals.decide(self.task.record, asked.id, approved=True, who=REVIEWER)
            self.log.append(events.ApprovalUsed(id=asked.id))
        work.push()


def tries(state):
    """Three tries, of which the first fails, the second changes nothing and the third is the best."""
    with timelines.running(state, "Take the discount off before tax", "code", tries=3, repo="shop") as task:
        works = [Work(task, f"shop-main-{number}") for number in (1, 2, 3)]
        for work, new in zip(works, ("net - discount", "", "(net - discount) * (1 + TAX)"), strict=True):
            run = work.start()
            if new:
                work.edit(run, "net * (1 + TAX) - discount", new)
            run.spend(0.3)
            work.finish(run, f"The total is now `{new}`." if new else "I found nothing to change.")
            work.check(broken=("tests/test_cart.py::test_tax_is_added",) * (work is works[0]))
        task.record.log.append(events.TriesJudged(best=works[2].path))
        task.end(result="The total is now `(net - discount) * (1 + TAX)`.")
    return task
