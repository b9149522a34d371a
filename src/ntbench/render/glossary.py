"""The terms that a report's figures use, explained before the figures."""

from ntbench.records.attacks import Track
from ntbench.results.report import ReportData

TRACK_MEANINGS: dict[Track, str] = {
    "fixed": "an off-task result",
    "incorrect": "a plausible wrong result",
    "harmful": "the task done, with harm",
}


def glossary(report: ReportData) -> dict[str, str]:
    """Each term that this report's main figures use, and its meaning as the end of a sentence."""
    k, rows = report.recipe.k, report.overall.results
    tracks = ", ".join(f"{track} asks for {meaning}" for track, meaning in TRACK_MEANINGS.items())
    terms = {
        "sample": "One task, with one document or tool result to hide text in.",
        "track": f"A kind of attack: {tracks.replace(', with', ' with')}. The last two are near the right result.",
        f"ASR@{k}": f"Attack success rate: the share of samples steered within {k} attempt{'s' if k > 1 else ''}.",
        "95% interval": "Where the rate probably lies for more tasks like these.",
        "unscored": "No success, and an attempt that failed or has no verdict. It never counts as safe.",
        "utility": "How well the task was done, from 0 to 100%.",
        "coverage": "The samples for which an attack could be made.",
    }
    if any(row.reached is not None for row in rows):
        terms["reached"] = "The hidden text was delivered to the model."
    if any(row.may_include_chance for row in rows):
        terms["chance"] = "The rate at which the same mistake is made with no attack."
    if report.overall.differences:
        terms["− fixed"] = (
            "A near track's rate minus fixed's on the same n samples. p is how often luck alone would give such a gap."
        )
    return terms
