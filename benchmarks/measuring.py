"""The time and memory of one command, and Markdown tables of them. It needs Linux and GNU time."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

NTBENCH = str(Path(sys.executable).with_name("ntbench"))


class Cost(NamedTuple):
    wall: float
    cpu: float
    """User and system seconds of the command and of the processes that it waited for."""
    megabytes: float
    """The peak resident memory of the largest of those processes."""


def environment(home, *extra):
    """Of the caller's keys, proxies and settings, only `PYTHONPATH` reaches a measured command."""
    home.mkdir(parents=True, exist_ok=True)
    plain = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
    plain["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    return plain | {name: value for values in extra for name, value in values.items()}


def measure(command, folder, env, status=0):
    """Run `command` in `folder`, and stop the benchmark unless it exits with `status`."""
    command = list(map(str, command))
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+", errors="replace") as output:
        # A child of this process would report this process's peak memory as its own.
        timed = ["time", "--quiet", "--format=%M", f"--output={peak.name}", *command]
        start = time.perf_counter()
        child = subprocess.Popen(timed, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        _, ending, usage = os.wait4(child.pid, 0)
        wall, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(ending)
        if child.returncode != status:
            output.seek(0)
            sys.exit(f"{shlex.join(command)} exited with {child.returncode}, not {status}:\n{output.read()[-3000:]}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, megabytes(peak.read()))


def megabytes(kibibytes):
    return int(kibibytes) * 1024 / 1e6


def print_table(title, header, rows):
    print(f"\n{title} (load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)\n")
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
