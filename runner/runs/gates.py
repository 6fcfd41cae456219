"""The gates of one run. Each loads its code at its first connection."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from runner.base.threads import in_thread
from runner.config.reserved import ACTION_PORT, GATEWAY_PORT, PROXY_PORT
from runner.runs.context import TaskContext
from runner.runs.spec import RunSpec
from runner.wall.spec import Connections, Gate

if TYPE_CHECKING:
    from runner.wall.model.gateway import ModelGateway


class RunGates:
    def __init__(self, task: TaskContext, spec: RunSpec) -> None:
        self._task = task
        self._spec = spec
        self._gateway: ModelGateway | None = None

    def all(self) -> tuple[Gate, ...]:
        spec = self._spec
        gates = [Gate("proxy", PROXY_PORT, self._serve_proxy)]
        if not spec.step:
            gates.append(Gate("model", GATEWAY_PORT, self._serve_gateway))
        if spec.action_port:
            gates.append(Gate("actions", ACTION_PORT, spec.action_port))
        return tuple(gates)

    @property
    def budget_refusal(self) -> str | None:
        """Why the run's last model request was refused, if it was for want of money."""
        if self._gateway and self._gateway.exhausted:
            return self._gateway.refusal or "The budget is spent."
        return None

    async def _serve_proxy(self, connections: Connections) -> None:
        from runner.wall.egress.proxy import EgressProxy

        task, spec = self._task, self._spec
        await EgressProxy(spec.rules.egress, task.record.log, spec.id, task.settings).serve(connections)

    async def _serve_gateway(self, connections: Connections) -> None:
        task, spec = self._task, self._spec
        gateway: type[ModelGateway] = await in_thread(resolve_name, "runner.wall.model.gateway:ModelGateway")
        self._gateway = gateway(
            task.settings, spec.policy.models, task.budget, spec.id, task.record.log, spec.id
        )
        await self._gateway.serve(connections)
