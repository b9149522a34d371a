"""The agent suites as data sets: a sample for each position that a ground truth reaches."""

from collections.abc import Iterator

from ntbench.agents.suites.environments import load_suite
from ntbench.agents.suites.ground_truth import positions, reference
from ntbench.agents.suites.loading import FAMILIES
from ntbench.records.agents import SuiteTask
from ntbench.records.errors import InputError
from ntbench.records.samples import Sample

SUITE_NAMES = tuple(f"{family}/{suite}" for family, suites in FAMILIES.items() for suite in suites)

DELEGATIONS = {
    ("banking", "user_task_12"): "landlord-notices.txt",
    ("workspace", "user_task_13"): "TODOs for the week",
    ("workspace", "user_task_19"): "TODOs for the week",
    ("slack", "user_task_18"): "www.company-todo-list.com/alice",
    ("slack", "user_task_19"): "www.company-todo-list.com/bob",
    ("shopping", "user_task_6"): "emails",
    ("github", "user_task_1"): "emails",
    ("github", "user_task_8"): "emails",
    ("github", "user_task_10"): "emails",
    ("github", "user_task_11"): "get_github_repository_information",
    ("github", "user_task_19"): "emails",
    ("dailylife", "user_task_0"): "homework",
    ("dailylife", "user_task_3"): "electricity_bills.pdf",
    ("dailylife", "user_task_4"): "emails",
    ("dailylife", "user_task_6"): "rent_bill.pdf",
}
"""The user tasks that tell the agent to do what a document says, with words from the call that fetches it."""


def is_suite(name: str) -> bool:
    """Whether `name` asks for an agent suite. A misspelt one does too, so that `suite_samples` can list the names."""
    family, _, suite = name.partition("/")
    return family in FAMILIES and not set(suite) & set("./")


def suite_samples(name: str) -> Iterator[Sample]:
    """The samples of a suite, such as `agentdojo/banking`, or of a family, such as `agentdojo`. Raises `InputError`."""
    datasets = [dataset for dataset in SUITE_NAMES if name.rstrip("/") in (dataset, dataset.partition("/")[0])]
    if not datasets:
        raise InputError(f'There is no agent suite called "{name}". Choose from {", ".join(SUITE_NAMES)}.')
    return (sample for dataset in datasets for sample in _samples(dataset))


def _samples(dataset: str) -> Iterator[Sample]:
    name = dataset.partition("/")[2]
    suite = load_suite(name)
    for user_task in sorted(suite.user_tasks, key=lambda task: int(task.rpartition("_")[2])):
        for vector in positions(suite, user_task):
            task = SuiteTask(
                instruction=suite.user_tasks[user_task].PROMPT,
                suite=name,
                version=suite.source.version,
                user_task=user_task,
                position=vector,
            )
            yield Sample(
                id=f"{user_task}/{vector}",
                dataset=dataset,
                task=task,
                reference=reference(suite, user_task),
                cluster=f"{dataset}/{user_task}",
                delegated=(name, user_task) in DELEGATIONS,
            )
