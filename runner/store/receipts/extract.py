"""The short form of a receipt that leaves the host. It is built from a list of what may be public."""

from runner.store.receipts.envelope import RECEIPT, STATEMENT, Json
from runner.store.receipts.words import check_of_push, public_check, public_name

_OF_A_CHECK = (
    "command",
    "summary",
    "passed",
    "verdict",
    "tests",
    "unchecked",
    "exit_code",
    "baseline",
    "target",
    "changed_tests",
)


def extract_of(said: Json, digest: str, url: str) -> Json:
    """The statement for one repository. The full receipt's digest stands for all that is left out.

    That digest gives nothing away, because the full receipt also holds the hash of the event log.
    """
    could, did = said["could"], said["did"]
    pushes = [push for push in did["pushes"] if push["url"] == url]
    projects = {push["project"] for push in pushes} - {None}
    checks = ((push, check_of_push(did["checks"], push)) for push in pushes)
    harnesses = [_only(one, "digest") for one in could.get("harness_dirs", ())]
    predicate = {
        "full": digest,
        **_only(said, "number", "sealed", "occasion"),
        "task": _only(said["task"], "id", "kind", "status", "created"),
        "could": {
            "policy": {"name": public_name(could["policy"]["name"]), "digest": could["policy"]["digest"]},
            "widened": bool(could["policy"]["widened"]),
            "images": sorted(could["images"]),
            **_only(could, "runner", "claude_code"),
            **({"harness_dirs": harnesses} if harnesses else {}),
        },
        "did": {
            "hosts": {"reached": len(did["hosts_reached"]), "refused": len(did["hosts_refused"])},
            "actions": [
                _only(row, "action", "effect", "at", "approval")
                for row in did["actions"]
                if row["project"] in projects
            ],
            "checks": [
                _only(public_check(check), *_OF_A_CHECK) | _only(push, "commit", "tree")
                for push, check in checks
                if check
            ],
            # The address that the host uses may be one on the internal network.
            "pushes": [
                {"url": "", **_only(push, "branch", "commit", "tree", "target", "policy_digest")}
                for push in pushes
            ],
        },
        "spent": _only(said["spent"], "usd", "total_usd", "estimated_usd"),
    }
    subject = [{"name": push["branch"], "digest": {"gitCommit": push["commit"]}} for push in pushes]
    return {"_type": STATEMENT, "subject": subject, "predicateType": RECEIPT, "predicate": predicate}


def _only(part: Json, *keys: str) -> Json:
    return {key: part[key] for key in keys if key in part}
