"""What the conformance suite has to ask a back end's platform, past the `Backend` protocol."""

from runner.backends.docker.container import STATE_LABEL
from runner.backends.kubernetes.status import ending_of


class DockerInspector:
    def __init__(self, backend):
        self._api = backend.daemon.api
        self._is_podman = backend.describe().podman
        self._label = f"{STATE_LABEL}={backend.state.root}"

    def living(self):
        """The sandboxes of this state directory that the platform still has."""
        # Podman keeps one that has ended until the runner removes it.
        return self._api.containers(all=not self._is_podman, filters={"label": self._label})

    def described(self):
        """All that the platform tells an operator about each."""
        return [self._api.inspect_container(one["Id"]) for one in self.living()]


class KubernetesInspector:
    def __init__(self, backend):
        self._backend = backend

    def living(self):
        return [pod for pod in self.described() if not ending_of(pod)]

    def described(self):
        return self._backend.cluster.pods(self._backend.labels)


INSPECTORS = {"docker": DockerInspector, "kubernetes": KubernetesInspector}
