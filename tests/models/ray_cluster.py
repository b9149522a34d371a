"""Runs one job alone and on a local cluster of two nodes, one of whose workers is killed midway. Prints both reports.

It must be started in a network namespace that has only loopback, as test_cluster.py does.
"""

import asyncio
import json
import os
import signal
import socket
import sys
import tempfile
from pathlib import Path

assert [name for _, name in socket.if_nameindex()] == ["lo"], "The cluster must have no network."
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "HF_HUB_OFFLINE": "1"}


def run(folder, out, **options):
    import ntbench
    from ntbench.storage.runs import reading_run

    report = ntbench.run(folder / "tasks.jsonl", model="tiny", config=folder / "c.toml", out=folder / out, **options)
    answers = {}
    with reading_run(folder / out) as held:
        for trial in held.trials():
            transcript = held.transcript(trial)
            answers[trial.sample] = [episode.response for episode in (*transcript.clean, *transcript.attempts)]
    return {"report": json.loads(report.render("json")), "answers": answers}


def kill_a_worker_midway(after):
    """Gives a list that takes the id of the process that answered each call."""
    from ntbench.models import cluster

    call, answered = cluster._Worker.call, []

    async def watched(worker, *arguments):
        result = await call(worker, *arguments)
        if worker._actor is not None:
            if worker._actor not in pids:
                pids[worker._actor] = asyncio.ensure_future(worker._actor.__ray_call__.remote(lambda _: os.getpid()))
            answered.append(pid := await pids[worker._actor])
            if len(answered) == after:
                os.kill(pid, signal.SIGKILL)
        return result

    pids = {}
    cluster._Worker.call = watched
    return answered


def main(folder):
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even without a dashboard, that process asks the clouds' metadata addresses where it is running.
    Node.start_api_server = lambda *arguments, **options: None
    alone = run(folder, "alone", progress=False, helper="none")
    cluster = Cluster(enable_token_auth=False)
    # Looking for TPUs can also lead to a metadata address.
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "resources": {"TPU": 0}, "include_dashboard": False}
    try:
        cluster.add_node(**node, no_monitor=True)
        cluster.add_node(**node)
        answered = kill_a_worker_midway(after=30)
        spread = run(folder, "spread", progress=False, helper="none", concurrency=3, ray=cluster.address)
    finally:
        cluster.shutdown()
    print(json.dumps({"alone": alone, "spread": spread, "workers": answered}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ray") as os.environ["RAY_TMPDIR"]:
        main(Path(sys.argv[1]))
