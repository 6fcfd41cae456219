"""What an approval's card, /new, the error page and the sign-in say before and after a person acts."""

import html
import re
import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from runner.service.web import oidc
from runner.store import approvals
from runner.store.people import Person
from tests.service.web.test_roles import bearer
from tests.support import timelines
from tests.support.site_fixtures import ADMIN, serving


async def shown(path, headers=ADMIN):
    async with serving() as client:
        return html.unescape(await (await client.get(path, headers=headers)).text())


async def test_a_card_shows_the_earlier_denial_and_what_has_changed_since(state):
    with timelines.running(state) as task:
        first = task.ask_approval(params={"message": "Mend"}, tree="a" * 40, reason="Guard `git:*` holds it.")
        approvals.decide(task.record, first.id, approved=False, who=Person("lead"), comment="No tests.")
        second = task.ask_approval(params={"message": "Mend."}, tree="a" * 40)
        other = task.ask_approval("gitlab:comment")
    page = await shown(f"/approvals/{second.id}")
    assert "lead denied an earlier call" in page and "No tests." in page
    assert "The files' content is the same. Changed since: <code>message</code>." in page
    assert "denied an earlier" not in await shown(f"/approvals/{other.id}")
    page = await shown(f"/approvals/{first.id}")
    assert "Guard <code>git:*</code> holds it." in page and "Denied by lead." in page


async def test_four_eyes_are_explained_in_place_of_a_button_that_would_be_refused(state):
    starter, colleague = (bearer(state, name, "approver") for name in ("starter", "colleague"))
    with timelines.running(state, user="starter") as task:
        task.ask_approval(others=True)
    page = await shown("/approvals", starter)
    assert "starter started or instructed it" in page and ">Approve<" not in page and ">Deny<" in page
    assert ">Approve<" in await shown("/approvals", colleague)


@pytest.mark.parametrize(
    ("status", "details", "needs"),
    [
        ("blocked", {}, None),
        ("budget_exhausted", {}, "once money is added"),
        ("failed", {}, "once it is resumed"),
        ("done", {"by_hand": True}, "Push the task again"),
    ],
)
async def test_a_card_says_what_its_call_still_needs_before_and_after_the_approval(
    state, status, details, needs
):
    with timelines.running(state) as task:
        approval = task.ask_approval(**details)
        task.end(status)
    before = await shown(f"/approvals/{approval.id}")
    approvals.decide(task.record, approval.id, approved=True, who=Person("lead"))
    after = await shown(f"/approvals/{approval.id}")
    if needs:
        assert needs in before and needs in after
    else:
        assert "not enough" not in before and "as soon as it has room" in after


async def test_the_new_task_shows_the_real_defaults_and_only_what_the_role_allows(
    state, settings_file, policy_file
):
    policy = policy_file("[budget]\nusd = 3\nmax_usd = 7")
    settings_file(f'[agents.night]\nmodel = "claude-haiku-4-5"\npolicy = "{policy}"')
    page = await shown("/new", bearer(state, "worker", "operator"))
    assert 'placeholder="3.00"' in page and 'placeholder="claude-haiku-4-5"' in page
    assert "allows up to $7.00.</p>" in page and '<option value="trusted" disabled>' in page
    assert '<option value="trusted">' in await shown("/new")
    page = await shown("/new", bearer(state, "reader", "viewer"))
    assert "needs the role operator" in page and "<textarea" not in page


async def test_without_scripts_a_refused_form_gives_its_text_back_with_a_way_to_the_task(state):
    with timelines.running(state, kind="exec") as task:
        task.end()
    text = f"Keep {timelines.MARKUP}"
    async with serving() as client:
        refused = await client.post(f"/tasks/{task.id}/reply", data={"text": text}, headers=ADMIN)
        page = await refused.text()
        assert refused.status == 409 and "no conversation" in page and f'href="/tasks/{task.id}"' in page
        origin = {"Origin": str(client.make_url("")).rstrip("/")}
        signed_out = await client.post(f"/tasks/{task.id}/reply", data={"text": text}, headers=origin)
        assert signed_out.status == 401
        for one in (page, await signed_out.text()):
            assert html.unescape(re.search(r"readonly>\n([^<]*)</textarea>", one)[1]) == text


@pytest.mark.parametrize("is_silent", [True, False])
async def test_a_broken_sign_in_provider_gets_a_plain_message(state, settings_file, monkeypatch, is_silent):
    async def no_json(_request):
        return web.Response(text="<html>Down for maintenance</html>")

    monkeypatch.setenv("OIDC_SECRET", "made-up")
    monkeypatch.setattr(oidc, "_SECONDS", 0.2 if is_silent else 60)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        async with RawTestServer(no_json) as wrong:
            issuer = f"http://127.0.0.1:{silent.getsockname()[1] if is_silent else wrong.port}"
            settings_file(
                f'[service.oidc]\nissuer = "{issuer}"\nclient_id = "c"\nclient_secret_env = "OIDC_SECRET"'
            )
            page = await shown("/signin/oidc", {})
    assert ("did not answer within" if is_silent else "is not that of an OpenID provider") in page
    assert 'href="/signin"' in page and "Error" not in page
