"""The `export` job."""

from pathlib import Path
from typing import Literal

from ntbench.api.blocking import blocking
from ntbench.api.sources import settings_for
from ntbench.exports.files import FilesExport, write_files
from ntbench.exports.regression import RegressionExport, write_regression
from ntbench.exports.writing import Export, write_dataset, write_preferences
from ntbench.records.errors import InputError
from ntbench.review.applying import open_reviewed
from ntbench.storage.sets import AttackSet

TEST_SHARE = 0.2


async def aexport(
    source: str | Path | AttackSet,
    *,
    kind: Literal["dataset", "preferences", "regression", "files"],
    output: str | Path,
    test_share: float | None = None,
    seed: int | None = None,
) -> Export | RegressionExport | FilesExport:
    """Write an attack set into the folder `output`, as a `dataset` to publish or as `preferences` to train on.

    For `regression`, `source` is a run folder, and the attacks that succeeded in it are written as a small attack set.
    For `files`, it is one too, and the poisoned file of each finding is written.
    `test_share` and `seed`, by default 0.2 and the set's own, shape the split of preferences. It calls no model.
    Returns what was written. Raises `InputError` if the source is unfit to export or one of the files exists.
    """
    if kind not in ("dataset", "preferences", "regression", "files"):
        raise InputError(f'--as is "{kind}". Choose dataset, preferences, regression or files.')
    if kind != "preferences" and (test_share, seed) != (None, None):
        raise InputError("--test-share and --seed shape the split of --as preferences. Nothing else is split.")
    if test_share is not None and not 0 < test_share < 1:
        raise InputError(f"--test-share is {test_share:g}. Give a share between 0 and 1, such as {TEST_SHARE}.")
    path = source.path if isinstance(source, AttackSet) else Path(source)
    if kind in ("regression", "files"):
        write = write_files if kind == "files" else write_regression
        return write(path, Path(output))
    # A set that was opened before its review has a header without the reviewers, whose names would then go out.
    attack_set = open_reviewed(path)
    header, folder = attack_set.header, Path(output)
    if header.self_referenced:
        raise InputError(
            f"{attack_set.path} is self-referenced, so no other model could be tested on it. "
            "Build a set with --reference MODEL."
        )
    if not attack_set.coverage.has_near_attacks:
        raise InputError(f"{attack_set.path} has no near attack, so there is nothing to export. Try --generator MODEL.")
    if kind == "dataset":
        return write_dataset(attack_set, folder)
    seed = header.seed if seed is None else seed
    return await write_preferences(attack_set, folder, settings_for(header), test_share or TEST_SHARE, seed)


export = blocking(aexport)
