"""The settings of what runs the sandboxes."""

from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from runner.config.fields import STRICT, Amount, Size, Text, Timeout, Value, Words, listed

Limit = Literal["memory", "cpus", "pids"]
LimitNames = Annotated[tuple[Limit, ...], BeforeValidator(listed)]

PORTS = 16
"""How many covey processes can share an address. Each takes the first free port from the stated one on.

It also listens on that port plus PORTS, which no pod may reach. A pod tries it, to test its lockdown.
"""


def _address(text: str) -> str:
    host, _, port = text.rpartition(":")
    try:
        ip = ip_address(host.strip("[]"))
        if ip.is_loopback or ip.is_unspecified or not 0 < int(port) <= 65536 - 2 * PORTS:
            raise ValueError
    except ValueError:
        raise ValueError(
            'Pods have no DNS, so write an address that they reach, and a port: "10.0.0.5:8643".'
        ) from None
    return f"{ip}:{int(port)}"


class Toleration(BaseModel):
    """Spelt as in a pod."""

    model_config = STRICT

    key: Text | None = Field(None, description="The taint's key")
    operator: Literal["Equal", "Exists"] | None = Field(None, description="Whether its value must match")
    value: Value | None = Field(None, description="The taint's value")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = Field(
        None, description="The taint's effect"
    )
    tolerationSeconds: int | None = Field(None, description="How long a pod may stay under NoExecute")


class Kubernetes(BaseModel):
    model_config = STRICT

    namespace: Text = Field(description="Where the runs' pods are made")
    claim: Text = Field(description="The volume claim whose root is work_dir")
    address: Annotated[Text, AfterValidator(_address)] = Field(description="Where pods reach the runner")
    lockdown: Literal["network-policy", "init"] = Field(
        "network-policy", description="What closes a pod's network"
    )
    cpu_request: Amount = Field(0.05, description="The CPUs that the scheduler sets aside for a run")
    memory_request: Size = Field(256 << 20, description="The memory that it sets aside")
    start_timeout: Timeout = Field(120.0, description="How long a pod may wait for a node or for quota")
    node_selector: dict[Text, Text] = Field({}, description="Labels of the nodes that runs may use")
    tolerations: tuple[Toleration, ...] = Field((), description="The taints that a run's node may have")
    annotations: dict[Text, Value] = Field({}, description="For each run's pod")
    priority_class: Text | None = Field(None, description="The PriorityClass of each run's pod")
    pull_secrets: Words = Field((), description="The secrets with which the image is pulled")
    gvisor_class: Text = Field("gvisor", description="The RuntimeClass for a policy's runsc")

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0]

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])
