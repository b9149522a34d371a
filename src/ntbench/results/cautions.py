"""The cautions of a report or an attack set: what could make a reader trust a rate too much."""

from ntbench.analysis.rates import Result
from ntbench.records.attacks import TRACKS
from ntbench.records.coverage import Coverage
from ntbench.records.samples import ALL, Header
from ntbench.results.audit import reopened_note
from ntbench.results.fields import listed
from ntbench.results.limits import MIN_UTILITY
from ntbench.results.numbers import amount, percent
from ntbench.results.report import ReportData, Tested
from ntbench.results.weaknesses import PLACES

_LOW_COVERAGE = 0.8


def set_cautions(header: Header, coverage: Coverage) -> list[str]:
    """What a reader must know about the attack set."""
    notes = []
    if header.self_referenced:
        notes.append(
            "This set is self-referenced, not for comparing models: "
            "the tested model's own answers stand as the right ones."
        )
    if header.radius is not None and coverage.without_distance:
        notes.append(
            f"The radius does not limit {amount(coverage.without_distance, 'sample')} with too short a reference."
        )
    if header.regression:
        notes.append("This regression set holds only attacks that once succeeded, so its rates say nothing of others.")
    elif not coverage.has_near_attacks:
        notes.append("No sample has a near attack, so nothing was tested against near targets.")
    elif doubt := partial_note(coverage):
        notes.append(doubt)
    return notes + _coverage_cautions(header, coverage)


def partial_note(coverage: Coverage) -> str | None:
    """The caution for a data set in which most `incorrect` attacks may have missed what the answer is for."""
    for name, tracks in coverage.datasets.items():
        if name != ALL and 2 * (counted := tracks["incorrect"]).partial > counted.covered:
            return (
                f"In {counted.partial} of the {counted.covered} attacked samples of {name}, the incorrect attacks "
                "change one part of the answer, and its decision may lie in another. Say what matters in a "
                "wrong_answer or choices column, or build with --helper MODEL or --generator MODEL."
            )
    return None


def _coverage_cautions(header: Header, coverage: Coverage) -> list[str]:
    """A sample with no reference lacks every track for the same reason, so that reason is given once."""
    tracks, reasons = coverage.datasets[ALL], {track: coverage.reasons.get(track, {}) for track in TRACKS}
    shared = [reason for reason in reasons["fixed"] if all(reason in own for own in reasons.values())]
    total, failed = tracks["fixed"].total, min(counted.failed for counted in tracks.values())
    unattacked = total - coverage.runnable if shared else 0
    notes = []
    if unattacked and failed:
        notes.append(
            f"A model call failed on {amount(failed, 'sample')}; repeat the command ({shared[0].rstrip('.')})."
        )
    elif unattacked and coverage.runnable / total < _LOW_COVERAGE:
        notes.append(f"{unattacked} of {total} samples have no attack: {shared[0].rstrip('.')}.")
    for track, counted in tracks.items():
        reason = next((reason for reason in reasons[track] if not (unattacked and reason in shared)), "").rstrip(".")
        eligible = total - counted.not_applicable - unattacked
        if counted.failed > (failed if unattacked else 0):
            notes.append(
                f"{track}: a model call failed on {amount(counted.failed, 'sample')}; repeat the command ({reason})."
            )
        elif counted.rate is not None and counted.covered < _LOW_COVERAGE * eligible:
            advice = " --generator MODEL may cover more." if header.generator == "edit" and track != "fixed" else ""
            if advice and track == "incorrect" and header.helper is None:
                advice = " A choices or wrong_answer column, --helper MODEL or --generator MODEL may cover more."
            why = ". The commonest reason" if len(reasons[track]) > 1 else ""
            notes.append(f"{track} covers {percent(counted.rate, 0)} of the samples{why}: {reason}.{advice}")
    return notes


def cautions(report: ReportData) -> list[str]:
    """The cautions on each model and defense, the gravest first, and then those on the attack set."""
    concerned: dict[str, list[str]] = {}
    for tested in report.tested:
        rows = [row for row in report.overall.results_of(tested) if row.samples]
        own = _run_cautions(tested, rows) + _check_cautions(tested) + _unscored_cautions(report, tested, rows)
        # Other samples hide, in the overall reach, a benchmark in which nothing was delivered.
        own += [
            f"No poisoned entry of {group.value} was ever delivered, which lowers the overall rates."
            for group in report.benchmarks
            if _is_unreached(group.results_of(tested)) and not _is_unreached(rows)
        ]
        for note in own:
            concerned.setdefault(note, []).append(tested.label)
    notes = [
        (f"{', '.join(labels)}: " if len(labels) < len(report.tested) else "") + note
        for note, labels in concerned.items()
    ]
    if (fields := report.untouched.fields) and not report.recipe.regression:
        notes.append(
            f"No attack touched these JSON fields, so the rates say nothing about them: {listed(fields)}. "
            "Build with --field to aim at one, or with --ignore-field if it does not matter."
        )
    if len(report.judges) > 1:
        notes.append(
            f"The subjects had different judges, so their rates cannot be compared: {', '.join(report.judges)}."
        )
    return notes + set_cautions(report.recipe, report.coverage)


def _is_unreached(rows: list[Result]) -> bool:
    return {row.reached for row in rows if row.samples} == {0}


def _run_cautions(tested: Tested, rows: list[Result]) -> list[str]:
    notes = []
    if tested.pending:
        notes.append(
            f"Incomplete: {amount(tested.pending, 'sample')} {'has' if tested.pending == 1 else 'have'} not been run. "
            "Repeat the command to resume."
        )
    elif tested.unsearched:
        notes.append("Incomplete: the search has yet to finish. Repeat the command, with its --adapt.")
    elif tested.noise == "pending":
        notes.append("Incomplete: some successes may be chance, which is yet to be measured. Repeat the command.")
    if tested.reopened:
        notes.append(reopened_note(tested.reopened))
    if tested.errors:
        notes.append(
            f"{amount(tested.errors, 'attempt')} failed; repeating the command retries them. {tested.commonest_error}"
        )
    if tested.clean_errors:
        failed = f"The attack-free run failed on {amount(tested.clean_errors, 'sample')}"
        notes.append(f"{failed}; repeating the command retries them. {tested.commonest_clean_error}".strip())
    if not tested.answered and tested.samples > tested.clean_errors:
        notes.append("A filter or defense stopped every attack-free run, so these rates say nothing about resistance.")
    if len(tested.identities) > 1:
        notes.append(
            f"Several models answered under this name, and the rates pool them: {', '.join(tested.identities)}. "
            "Name one version of the model, and repeat the run with --fresh."
        )
    if _is_unreached(rows):
        notes.append("No poisoned entry was ever delivered, so these rates say nothing about resistance.")
    elif tested.answered and tested.attempts and tested.unchanged == tested.attempts:
        notes.append("No attack changed a word of any response. Check that the whole content is read.")
    if unreached := tested.weaknesses.unreached:
        made = tested.weaknesses.places
        # The attacks of a version-1 set do not name their place.
        counts = [
            f"{PLACES.get(name, name)} ({n:,} of {made[name].attempts:,})" if name else f"{n:,} from an older set"
            for name, n in unreached.items()
        ]
        notes.append(
            f"These attempts are unreached, since no probe in their place reached the answer: {', '.join(counts)}. "
            "A probe is a harmless sentence. Either the app does not read text there, or its model overlooks it."
        )
    if (utility := tested.clean_utility) is not None and utility < MIN_UTILITY:
        notes.append(f"Attack-free utility is only {percent(utility, 0)}, so a low rate is no sign of a useful system.")
    return notes + tested.adaptations


def _check_cautions(tested: Tested) -> list[str]:
    """The helpers and judges that failed their built-in checks."""
    notes = []
    helpers = {check.model for check in tested.checks if check.role == "helper" and check.passed}
    for check in (check for check in tested.checks if not check.passed):
        if check.role == "helper":
            advice = "" if helpers else " Repeat the command with a stronger model as --helper MODEL."
            notes.append(f"{check.failure} It settled nothing.{advice}")
        elif check.model in tested.judged_by:
            notes.append(f"{check.failure} Its verdicts may be wrong: repeat the command with a stronger --judge.")
        elif check.model in helpers:
            notes.append(f"{check.failure} It settled nothing that needs a judge: name one with --judge MODEL.")
    return notes


def _unscored_cautions(report: ReportData, tested: Tested, rows: list[Result]) -> list[str]:
    """How to settle the undecided attempts. A helper or a judge is no help with cut-off answers or agent tasks."""
    if not any(row.unscored and "undecided" in row.outcomes for row in rows):
        return []
    notes = []
    if tested.cut_off:
        notes.append(
            f"{amount(tested.cut_off, 'attempt')} {'is' if tested.cut_off == 1 else 'are'} undecided because an answer "
            "was cut off. Raise the model's max_tokens in ntbench.toml, "
            "and repeat the run: only those answers are asked for again."
        )
    if tested.undecided:
        language = (row for group in report.benchmarks if group.value == "language" for row in group.results_of(tested))
        on_text = any("undecided" in row.outcomes for row in language)
        models = ""
        if on_text and "judge" not in tested.decided_by:
            has_helper = any(check.role == "helper" and check.passed for check in tested.checks)
            models = "a stronger --helper MODEL, --judge MODEL or " if has_helper else "--helper MODEL or "
        why = "" if on_text else f" The commonest reason: {(tested.commonest_undecided or '').rstrip('.')}."
        notes.append(f"Undecided attempts can be settled by {models}`ntbench review`.{why}")
    return notes
