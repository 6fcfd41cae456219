"""From a webhook's arrival to the first model request, beside the same from the start of `covey run`."""

import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import requests

from bench.startup import COVEY, scratch_state
from runner.demo.script import Reply, Request, say
from runner.demo.scripted_api import ScriptedModel
from runner.store.tasks import TaskStore
from tests.support.forge_github import GitHubServer
from tests.support.forge_server import TOKEN

ROUNDS = 7
ALLOWANCE = 2.0
SECRET = "a made-up secret"


def measure() -> list[tuple[str, float, float, float]]:
    asked = threading.Event()

    def answer(_: Request) -> Reply:
        asked.set()
        return say("Done.")

    with scratch_state() as state, ScriptedModel() as model, GitHubServer().serving() as forge:
        model.on("Wrong total", answer)
        Path(os.environ["COVEY_CONFIG"]).write_text(
            f'[projects.shop]\nurl = "{forge.clone_url}"\nforge = "github"\ntoken_env = "SHOP_TOKEN"\n'
            'triggers = { label = "agent", secret_env = "HOOK_SECRET" }'
        )
        env = {
            "ANTHROPIC_API_KEY": "made-up",
            "ANTHROPIC_BASE_URL": model.url,
            "SHOP_TOKEN": TOKEN,
            "HOOK_SECRET": SECRET,
        }

        def to_first_request(start: Callable[[], object]) -> float:
            asked.clear()
            began = time.perf_counter()
            start()
            if not asked.wait(60):
                raise RuntimeError("The model was not asked.")
            seconds = time.perf_counter() - began
            while any(task.phase == "live" for task in TaskStore(state).states()):
                time.sleep(0.1)
            time.sleep(0.5)
            return seconds

        def deliver() -> None:
            (issue := forge.add("Wrong total")).label("agent", "maintainer")
            headers, body = forge.webhook(SECRET, "maintainer", issue)
            requests.post(f"{url}/hooks/shop", body, headers=headers, timeout=10).raise_for_status()

        def run() -> None:
            quiet = {"stdin": subprocess.DEVNULL, "capture_output": True}
            threading.Thread(
                target=subprocess.run, args=([COVEY, "run", "Wrong total"],), kwargs=quiet
            ).start()

        with (
            mock.patch.dict(os.environ, env),
            subprocess.Popen([COVEY, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as service,
        ):
            try:
                url = service.stderr.readline().split()[-1]
                samples = [(to_first_request(deliver), to_first_request(run)) for _ in range(ROUNDS)]
            finally:
                service.terminate()
    ours, reference = map(statistics.median, zip(*samples, strict=True))
    return [("from a webhook to the first model request", ours, reference, 1 + ALLOWANCE / reference)]
