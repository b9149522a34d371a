"""How a paper's tables and figures name the models under test. An alias means nothing to their readers."""

from collections import Counter

from ntbench.results.report import ReportData, Tested


def published_names(report: ReportData) -> dict[str, str]:
    """By label: the model's own name, without its provider and publisher, and then the defense.

    An alias stands for an app or a folder, and follows a name that several aliases share.
    """
    names = {tested.model: _own_name(tested) for tested in report.tested}
    uses = Counter(names.values())
    names = {alias: name if uses[name] == 1 or name == alias else f"{name} ({alias})" for alias, name in names.items()}
    return {tested.label: names[tested.model] + tested.label.removeprefix(tested.model) for tested in report.tested}


def _own_name(tested: Tested) -> str:
    name = tested.aliases.get(tested.model, "").partition(":")[2]
    is_folder = name.startswith((".", "/", "~")) or "\\" in name
    return tested.model if not name or is_folder else name.rpartition("/")[2].partition("@")[0]
