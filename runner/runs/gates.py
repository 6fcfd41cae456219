"""The gates of one run. Each loads its code at its first connection."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from runner.base.threads import in_thread
from runner.config.reserved import ACTION_PORT, GATEWAY_PORT, PROXY_PORT
from runner.net.outbound import Outbound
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
        from runner.wall.egress.own_ports import OwnPorts
        from runner.wall.egress.proxy import EgressProxy

        settings, log, spec = self._task.settings, self._task.record.log, self._spec
        own_ports = OwnPorts(settings.service.port, settings.state.listeners)
        await EgressProxy(spec.rules.egress, log, spec.id, Outbound.of(settings), own_ports).serve(
            connections
        )

    async def _serve_gateway(self, connections: Connections) -> None:
        await in_thread(import_module, "runner.wall.model.gateway")  # Too slow for the event loop.
        from runner.providers.upstream import Route
        from runner.wall.model.gateway import ModelGateway

        task, spec = self._task, self._spec
        route, prices = partial(Route.of, task.settings), task.settings.prices
        self._gateway = ModelGateway(
            route, prices, spec.policy.models, task.budget, spec.id, task.record.log, spec.id
        )
        await self._gateway.serve(connections)
