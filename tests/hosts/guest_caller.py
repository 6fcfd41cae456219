"""Runs in the guest. Starts the unit with a scripted model, gives it the main job, and prints the task."""

import json
import subprocess
import time
from pathlib import Path

import requests
from urllib3 import Retry

from runner.demo import job
from runner.demo.scripted_api import ScriptedModel

SERVICE = "http://localhost:8642"

with ScriptedModel() as model, requests.Session() as http:
    job.script_job(model)
    Path("/etc/covey/secrets.env").write_text(f"ANTHROPIC_API_KEY=sk-test\nANTHROPIC_BASE_URL={model.url}\n")
    subprocess.run(["systemctl", "enable", "--now", "covey"], check=True)
    http.get_adapter(SERVICE).max_retries = Retry(
        100, backoff_factor=1, backoff_max=5, status_forcelist=[503]
    )
    http.get(f"{SERVICE}/healthz").raise_for_status()
    token = Path("/var/lib/covey/state/service/token").read_text().strip()
    http.headers["Authorization"] = f"Bearer {token}"
    task = http.post(f"{SERVICE}/api/tasks", json={"task": job.TASK}).json()
    while task["status"] in ("queued", "running"):
        time.sleep(10)
        task = http.get(f"{SERVICE}/api/tasks/{task['task']}").json()
    print(json.dumps(task))
