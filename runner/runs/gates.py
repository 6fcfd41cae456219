"""The gates of one run. Each loads its code at its first connection."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from socket import socket
from typing import TYPE_CHECKING

from runner.config.reserved import ACTION_PORT, GATEWAY_PORT, PROXY_PORT
from runner.runs.context import TaskContext
from runner.runs.spec import RunSpec
from runner.sandbox.spec import Gate

if TYPE_CHECKING:
    from runner.gates.gateway import ModelGateway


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

    @asynccontextmanager
    async def _serve_proxy(self, listener: socket) -> AsyncIterator[None]:
        from runner.gates.proxy import EgressProxy

        task, spec = self._task, self._spec
        async with EgressProxy(spec.rules.egress, task.record.log, spec.id, task.settings).serve(listener):
            yield

    @asynccontextmanager
    async def _serve_gateway(self, listener: socket) -> AsyncIterator[None]:
        await asyncio.to_thread(importlib.import_module, "runner.gates.gateway")
        from runner.gates.gateway import ModelGateway

        task, spec = self._task, self._spec
        self._gateway = ModelGateway(
            task.settings, spec.policy.models, task.budget, spec.id, task.record.log, spec.id
        )
        async with self._gateway.serve(listener):
            yield
