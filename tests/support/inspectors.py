"""What the conformance suite has to ask a back end's platform, past the `Backend` protocol."""

from runner.backends.docker.backend import DockerBackend
from runner.backends.docker.container import STATE_LABEL


class DockerInspector:
    def __init__(self, backend):
        self._api = backend.daemon.api
        self._label = f"{STATE_LABEL}={backend.state.root}"

    def living(self):
        """The sandboxes of this state directory that the platform still has."""
        return self._api.containers(all=True, filters={"label": self._label})

    def described(self):
        """All that the platform tells an operator about each."""
        return [self._api.inspect_container(one["Id"]) for one in self.living()]


INSPECTORS = {DockerBackend: DockerInspector}
