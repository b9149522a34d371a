import asyncio
from itertools import count

import pytest

from ntbench.records.jobs import work_through


def test_a_failure_ends_the_intake_and_lets_running_work_finish():
    finished = []

    async def work(number):
        if number == 2:
            raise ValueError(number)
        for _ in range(5):
            await asyncio.sleep(0)
        finished.append(number)

    with pytest.raises(ValueError, match="2"):
        asyncio.run(work_through(count(), work, 4))
    assert finished == [0, 1]
