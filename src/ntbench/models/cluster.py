"""Embedded models on the workers of a Ray cluster. The journal and the run folder stay with this process."""

import asyncio
import logging
import os
import socket
from collections.abc import Sequence
from importlib.util import find_spec
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from ntbench.models.config import ModelConfig
from ntbench.models.embedded.provider import Embedded
from ntbench.models.provider import Scorer, Unreachable
from ntbench.records.chat import Message, Reply, Request
from ntbench.records.errors import InputError, NTBenchError

CPUS_PER_WORKER = 8
START_TIMEOUT = 120.0
CONNECT_TIMEOUT = 10.0

_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds this machine's address by opening a socket to a public DNS server. A driver needs only
    # the address of its node, which the cluster tells it.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}

_log = logging.getLogger("ntbench")


class Cluster:
    """A connection to a running cluster. None is ever started, since Ray's own start-up contacts other hosts."""

    def __init__(self, address: str) -> None:
        _check(address)
        for name, value in _PRIVATE.items():
            os.environ.setdefault(name, value)
        import ray

        self._joined_here = not ray.is_initialized()
        try:
            if self._joined_here:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, RuntimeError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
            raise InputError(
                f"--ray {address}: the cluster cannot be joined ({cause}). Run this command on one of its nodes."
            ) from None
        list_nodes: Any = ray.nodes
        nodes = {node["NodeID"]: node["Resources"] for node in list_nodes() if node["Alive"]}
        self._workers = [_Worker(*share) for share in shares_of(nodes)]
        if not self._workers:
            self.close()
            raise InputError(f"--ray {address}: the cluster offers no GPU and no CPU. Add a node that does.")
        _log.info("Embedded models run on %d Ray workers.", len(self._workers))

    def replicas_of(self, config: ModelConfig) -> dict[str, Scorer]:
        """The model on each worker. All models share the workers, as they would share this machine."""
        return {f"worker {number}": _Remote(config, worker) for number, worker in enumerate(self._workers, start=1)}

    def close(self) -> None:
        """End the workers that this command started, and leave the cluster."""
        import ray

        for worker in self._workers:
            worker.end()
        if self._joined_here:
            ray.shutdown()


def shares_of(nodes: dict[str, dict[str, float]]) -> list[tuple[str, dict[str, float]]]:
    """Each worker's node and resources: a GPU each or, in a cluster with none, a share of a node's CPUs."""
    on_gpus = [(node, {"num_gpus": 1.0}) for node, has in nodes.items() for _ in range(int(has.get("GPU", 0)))]
    on_cpus = []
    for node, has in nodes.items():
        cpus = int(has.get("CPU", 0))
        workers = max(1, cpus // CPUS_PER_WORKER) if cpus else 0
        on_cpus += [(node, {"num_cpus": float(cpus // workers)}) for _ in range(workers)]
    return on_gpus or on_cpus


def _check(address: str) -> None:
    """Ray itself would start a cluster for some addresses, and try a dead one for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port and parts.netloc == address):
        raise InputError(
            f'--ray is "{address}". Give the HOST:PORT of a running cluster\'s head, such as 10.0.0.5:6379.'
        )
    if find_spec("ray") is None:
        raise InputError("--ray needs Ray. In NTBench's checkout: pip install '.[ray]'")
    try:
        socket.create_connection((host, port), CONNECT_TIMEOUT).close()
    except (OSError, UnicodeError):
        raise InputError(f"--ray {address}: nothing answers there. Start the cluster, or check the address.") from None


class Host:
    """The Ray actor that holds one worker's models."""

    def __init__(self) -> None:
        self._models: dict[str, Embedded] = {}

    async def ready(self) -> None:
        """Returns once the worker has started."""

    async def call(self, config: ModelConfig, method: str, *arguments: Any) -> Any:
        """The result, or the failure as a value, which keeps its type and its message on the way back."""
        model = self._models.setdefault(config.fingerprint, Embedded(config))
        try:
            return await getattr(model, method)(*arguments)
        except NTBenchError as failure:
            return failure


class _Worker:
    """A handle on one Ray actor, which starts at the first call and restarts at the first call after it dies."""

    def __init__(self, node: str, resources: dict[str, float]) -> None:
        self._node = node
        self._resources = resources
        self._actor: Any = None

    async def call(self, *arguments: Any) -> Any:
        from ray.exceptions import RayError, RayTaskError

        if self._actor is None:
            self._start()
        actor, ready = self._actor, self._ready
        if not ready.done():
            await asyncio.wait([ready], timeout=max(0.0, self._deadline - monotonic()))
        if not ready.done():
            raise Unreachable("The Ray worker has not started. The cluster may have no resources free.")
        try:
            result = await actor.call.remote(*arguments)
        except RayTaskError as error:
            raise InputError(
                f"A Ray worker failed: {error.cause!r:.300}. Check what is installed on its node."
            ) from None
        except RayError as error:
            if self._actor is actor:
                self.end()
            raise Unreachable(
                f"The Ray worker died ({type(error).__name__}). Its node may lack memory or NTBench."
            ) from None
        if isinstance(result, NTBenchError):
            raise result
        return result

    def _start(self) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        place = NodeAffinitySchedulingStrategy(self._node, soft=True)
        host: Any = ray.remote(Host)
        self._actor = host.options(scheduling_strategy=place, max_concurrency=10_000, **self._resources).remote()
        self._deadline = monotonic() + START_TIMEOUT
        self._ready = asyncio.gather(self._actor.ready.remote(), return_exceptions=True)

    def end(self) -> None:
        import ray

        actor, self._actor = self._actor, None
        if actor is not None:
            ray.kill(actor)


class _Remote:
    """One model on one worker."""

    def __init__(self, config: ModelConfig, worker: _Worker) -> None:
        self._config = config
        self._worker = worker

    async def complete(self, request: Request) -> Reply:
        picklable = Request(
            request.messages, request.tools, request.max_tokens, request.scope, request.draw, request.thinking
        )
        reply: Reply = await self._worker.call(self._config, "complete", picklable)
        return reply

    async def score(self, messages: tuple[Message, ...], continuations: Sequence[str]) -> list[tuple[float, int]]:
        return list(await self._worker.call(self._config, "score", messages, list(continuations)))
