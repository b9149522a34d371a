import math

import pytest
import torch

from ntbench.models.embedded import batching, memory
from ntbench.models.embedded.memory import GIB
from ntbench.records.chat import Message, Request
from ntbench.records.errors import InputError

REQUESTS = [Request((Message(role="user", content=f"{number} " * 40),)) for number in range(4)]


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Lay out the files in which Linux shows a process's groups and their limits."""

    def lay_out(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    return lay_out


@pytest.mark.parametrize(
    ("own", "files", "limit"),
    [
        ("0::/", {"memory.max": 5}, 5),
        ("0::/", {"memory.max": "max"}, math.inf),
        ("0::/job/step:1", {"job/memory.max": 5, "job/step:1/memory.max": "max", "other/memory.max": 1}, 5),
        ("0::/pod/app", {"pod/memory.max": 9, "pod/app/memory.max": 5}, 5),
        ("4:memory:/docker/abc\n1:cpu:/\n0::/", {"memory/memory.limit_in_bytes": 5}, 5),
        ("4:memory:/job", {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/job/memory.limit_in_bytes": 5}, 5),
    ],
)
def test_the_lowest_limit_above_the_process_counts(cgroups, own, files, limit):
    cgroups(own, files)
    assert memory.container_limit() == limit


def test_a_system_without_cgroups_has_no_limit(cgroups):
    assert memory.container_limit() == math.inf


@pytest.mark.parametrize(("limit", "weights", "budget"), [(4, 0.5, 1), (4, 2, 0.5), (4, 3.5, 0)])
def test_keys_and_values_leave_room_for_the_weights_in_a_container(cgroups, limit, weights, budget):
    cgroups("0::/", {"memory.max": limit * GIB})
    assert memory.cache_budget(torch.device("cpu"), int(weights * GIB)) == budget * GIB


def test_a_tight_container_runs_one_prompt_at_a_time_with_the_same_answers(tiny, answers, cgroups, monkeypatch):
    roomy = answers(tiny, REQUESTS, device="cpu")
    cgroups("0::/", {"memory.max": GIB})
    widths, forward = set(), batching.attention.forward
    monkeypatch.setattr(batching.attention, "forward", lambda net, rows: widths.add(len(rows)) or forward(net, rows))
    assert [reply.text for reply in answers(tiny, REQUESTS, device="cpu")] == [reply.text for reply in roomy]
    assert widths == {1}


def test_weights_beyond_the_limit_are_refused_in_the_dtype_that_they_would_take(tiny, answers, cgroups):
    cgroups("0::/", {"memory.max": (tiny / "model.safetensors").stat().st_size * 3 // 4})
    with pytest.raises(InputError, match="in float32, and this container's memory limit"):
        answers(tiny, REQUESTS, device="cpu")
    assert answers(tiny, REQUESTS[:1], device="cpu", dtype="bfloat16")[0].usage.output
