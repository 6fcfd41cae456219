"""The gates of one run. Each loads its code at its first connection."""

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from runner.base.threads import load
from runner.claude.launch import Conversation
from runner.config.reserved import ACTION_PORT, GATEWAY_PORT, PROXY_PORT, TERMINAL_PORT
from runner.net.outbound import Outbound
from runner.providers.refusal import Refusal
from runner.runs.attached import status_line, tell_terminal
from runner.runs.context import TaskContext
from runner.runs.lending import lender_for
from runner.runs.spec import RunResult, RunSpec
from runner.wall.spec import Connections, Gate

if TYPE_CHECKING:
    from runner.wall.egress.downloads import Downloads
    from runner.wall.egress.lending import Lender
    from runner.wall.model.gateway import ModelGateway


class RunGates:
    def __init__(self, task: TaskContext, spec: RunSpec) -> None:
        self._task = task
        self._spec = spec
        self._began = time.monotonic()
        # Any other program has its own way with errors, and gets them as they come.
        self._waits = isinstance(spec.program, Conversation)
        self._gateway: ModelGateway | None = None
        self._lender: Lender | None = None
        self._downloads: Downloads | None = None

    def make_authority(self) -> bytes:
        """The certificates that the sandbox must trust where the proxy ends TLS. It blocks."""
        if any(rule.ends_tls for rule in self._spec.rules.egress):
            self._lender = lender_for(self._task.settings, self._spec.rules.egress)
        self._downloads = self._make_downloads()
        return b"".join(one.authority for one in (self._lender, self._downloads) if one)

    def _make_downloads(self) -> "Downloads | None":
        spec = self._spec
        if not (spec.downloads and spec.policy.setup.egress):
            return None
        from runner.wall.egress.download_store import DownloadStore
        from runner.wall.egress.downloads import Downloads

        own, setup = spec.policy.egress(spec.kind), spec.policy.egress("setup")
        towards_origin = Outbound.of(self._task.settings).tls() if spec.prepares else None
        return Downloads(DownloadStore(spec.downloads), own, setup, towards_origin)

    def all(self) -> tuple[Gate, ...]:
        spec = self._spec
        gates = [Gate("proxy", PROXY_PORT, self._serve_proxy)]
        if not spec.step:
            gates.append(Gate("model", GATEWAY_PORT, self._serve_gateway))
        if spec.action_port:
            gates.append(Gate("actions", ACTION_PORT, spec.action_port))
        if spec.terminal:
            gates.append(Gate("terminal", TERMINAL_PORT, partial(tell_terminal, spec.terminal, self._status)))
        return tuple(gates)

    def _status(self) -> str:
        left = self._spec.rules.limits.timeout - (time.monotonic() - self._began)
        is_out = bool(self._gateway and self._gateway.exhausted)
        return status_line(self._task.record.fold(), left, is_out_of_money=is_out)

    def explained(self, result: RunResult) -> RunResult:
        """Claude Code knows only that a request failed. The gateway knows why."""
        if not (gateway := self._gateway):
            return result
        result = replace(result, notices=(*result.notices, *gateway.notices))
        if gateway.exhausted and result.status in {"done", "failed"}:
            error, today = gateway.refusal or "The budget is spent.", gateway.exhausted_for_today
            return replace(
                result, status="budget_exhausted", error=error, cause="daily_limit" if today else None
            )
        if result.status in {"failed", "timeout"} and self._waits and (trouble := gateway.trouble):
            # A model that a run chose for another is that run's mistake, and no reason for the task to wait.
            cause = None if gateway.lacks_model and not self._has_the_tasks_model() else trouble[0]
            return replace(
                result, cause=cause, error=trouble[1] if result.status == "failed" else result.error
            )
        if result.status == "failed" and result.exit_code == 1 and self._waits and gateway.rejection:
            return replace(result, error=gateway.rejection.reason)
        return result

    @property
    def rejection(self) -> Refusal | None:
        return self._gateway.rejection if self._gateway else None

    def _has_the_tasks_model(self) -> bool:
        task, program = self._task, self._spec.program
        own = task.record.fold().request.model or task.agent.model
        return isinstance(program, Conversation) and program.model == own

    async def _serve_proxy(self, connections: Connections) -> None:
        from runner.wall.egress.own_ports import OwnPorts
        from runner.wall.egress.proxy import EgressProxy

        settings, log, spec = self._task.settings, self._task.record.log, self._spec
        own_ports = OwnPorts(settings.service.port, settings.state.listeners)
        proxy = EgressProxy(
            spec.rules.egress,
            log,
            spec.id,
            Outbound.of(settings),
            own_ports,
            lender=self._lender,
            downloads=self._downloads,
        )
        await proxy.serve(connections)

    async def _serve_gateway(self, connections: Connections) -> None:
        await load("runner.wall.model.gateway")
        from runner.providers.upstream import ProviderRoute
        from runner.wall.model.gateway import ModelGateway

        task, spec = self._task, self._spec
        route, prices = partial(ProviderRoute.of, task.settings), task.settings.prices
        self._gateway = ModelGateway(
            route,
            prices,
            spec.policy.models,
            task.budget,
            spec.id,
            task.record.log,
            spec.id,
            waits=self._waits,
            is_outer=spec.label == "outer",
        )
        await self._gateway.serve(connections)
