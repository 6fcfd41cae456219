"""What a pod's status means for its run. Pure decisions."""

from typing import Any

from runner.base.text import one_line

Json = dict[str, Any]

_HOPELESS = (
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
)
_ADVICE = {
    "lockdown": "It needs nftables in the image, and a kernel that has them",
    "relay": "Check that work_dir is the root of the claim, and that pods can reach kubernetes.address",
    "sandbox": "An image of your own needs `covey image build --from IMAGE`",
}


def _containers(pod: Json) -> dict[str, Json]:
    status = pod.get("status", {})
    return {
        one["name"]: one
        for key in ("initContainerStatuses", "containerStatuses")
        for one in status.get(key, ())
    }


def _conditions(pod: Json, value: str) -> dict[str, Json]:
    return {one["type"]: one for one in pod.get("status", {}).get("conditions", ()) if one["status"] == value}


def _words(state: Json) -> str:
    return one_line(": ".join(filter(None, (state.get("reason"), state.get("message")))), 400).rstrip(".")


def node_of(pod: Json | None) -> str:
    return str((pod or {}).get("spec", {}).get("nodeName", ""))


def image_id(pod: Json) -> str:
    """Empty until the sandbox's container has started."""
    return str(_containers(pod).get("sandbox", {}).get("imageID", "").rpartition("@")[2].rpartition("/")[2])


def ending_of(pod: Json) -> Json | None:
    """The sandbox's own, as its node saw it."""
    ending: Json | None = _containers(pod).get("sandbox", {}).get("state", {}).get("terminated")
    return None if ending and ending.get("reason") == "ContainerStatusUnknown" else ending


def disruption(pod: Json | None) -> str | None:
    """Why the cluster has taken the pod away, if it has."""
    if pod and (target := _conditions(pod, "True").get("DisruptionTarget")):
        return f"The run's pod was evicted ({_words(target)})."
    if pod and pod.get("status", {}).get("reason"):
        return f"The cluster ended the run's pod ({_words(pod['status'])})."
    return (
        "The run's pod was deleted or evicted." if not pod or "deletionTimestamp" in pod["metadata"] else None
    )


def ended_undisturbed(pod: Json) -> bool:
    """Whether its command was over before the cluster began to take it away."""
    began = _conditions(pod, "True").get("DisruptionTarget", {}).get("lastTransitionTime", "")
    # A kubelet that evicts by itself deletes nothing, and gives its reason only after the kill.
    return "deletionTimestamp" in pod["metadata"] and (ending_of(pod) or {}).get("finishedAt", began) < began


def failed_start(pod: Json | None) -> str | None:
    """Why it will never start."""
    if not pod or disruption(pod):
        return disruption(pod)
    for name, container in _containers(pod).items():
        waiting, ended = (container.get("state", {}).get(key, {}) for key in ("waiting", "terminated"))
        if waiting.get("reason") in _HOPELESS:
            advice = "Push the image where the nodes can pull it, and name it as `image` in the settings"
            is_image = "Image" in waiting["reason"]
            return (
                f"The run's pod cannot start ({_words(waiting)}). {advice if is_image else _ADVICE['relay']}."
            )
        if ended and (name != "lockdown" or ended["exitCode"]):
            return f"The pod's {name} container ended at its start ({_words(ended)}). {_ADVICE[name]}."
    return None


def delay(pod: Json) -> str:
    """What it is still waiting for."""
    if unscheduled := _conditions(pod, "False").get("PodScheduled"):
        return f"it cannot be scheduled ({_words(unscheduled)})"
    waiting = (one.get("state", {}).get("waiting") for one in _containers(pod).values())
    return next(
        (f"it is still at {_words(state)}" for state in waiting if state), "it has not called the runner"
    )
