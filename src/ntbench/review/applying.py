"""Keeping a set's file in step with the labels of its targets."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from ntbench.records.attacks import TRACKS, Attack, Candidate, CoverageGap, Rejection, Track
from ntbench.records.base import digest
from ntbench.records.errors import InputError
from ntbench.records.labels import Unreviewed, Votes, backers, majority
from ntbench.records.samples import Header, Sample
from ntbench.storage.files import whole_file
from ntbench.storage.labels import Labels, labels_beside
from ntbench.storage.sets import AttackSet, open_set

_CANDIDATE = set(Candidate.model_fields)


def identity_of(sample: Sample, header: Header) -> str:
    """A name for the sample that no review changes, and any other change does."""
    candidates = [*sample.attacks, *sample.reserve, *(rejection.candidate for rejection in sample.rejected)]
    return digest(
        header.model_dump_json(include={"k", "seed", "styles", "position", "policy", "validator"}),
        sample.model_dump_json(include={"id", "dataset", "task", "reference"}, exclude_defaults=True),
        *sorted(map(_canonical_json, candidates)),
    )


def target_item(identity: str, attack: Attack) -> str:
    """The name that a target's labels are stored under."""
    return f"{identity}/{digest(_canonical_json(attack))}"


def unreviewed(sample: Sample, header: Header, identity: str, labels: Labels) -> Unreviewed:
    """What the sample held before any of these labels."""
    held = {name: getattr(sample, name) for name in ("attacks", "reserve", "rejected", "gaps")}
    return labels.unreviewed.get(identity) or Unreviewed(identity=identity, reviewers=header.reviewers, **held)


def open_reviewed(path: str | Path) -> AttackSet:
    """Open an attack set, after applying the labels that a review saved but was stopped from applying."""
    real = Path(path).resolve()
    beside = labels_beside(real)
    if real.is_file() and beside.is_file() and beside.stat().st_mtime_ns >= real.stat().st_mtime_ns:
        apply_all(open_set(real), Labels(beside))
    return open_set(path)


def is_outdated(sample: Sample, header: Header, identity: str, labels: Labels) -> bool:
    """Whether the sample has labels that it does not show."""
    return identity in labels.unreviewed and _reviewed(sample, header, identity, labels) != sample


def apply_all(attack_set: AttackSet, labels: Labels) -> None:
    """Make the whole file agree with the labels. A file that does is left untouched."""
    if not labels.unreviewed:
        return
    places, outdated = {}, []
    for place, sample in enumerate(attack_set):
        places[identity := identity_of(sample, attack_set.header)] = place
        if is_outdated(sample, attack_set.header, identity, labels):
            outdated.append(identity)
    if outdated or _reviewers(attack_set.header, labels, places) != attack_set.header.reviewers:
        apply_to(attack_set.path, labels, places, outdated)


def apply_to(path: Path, labels: Labels, places: Mapping[str, int], identities: Collection[str]) -> None:
    """Rewrite the lines of `identities` and copy the rest. `places` gives each sample's position in the file."""
    due = {places[identity]: identity for identity in identities}
    replaced = InputError(f"{path} was replaced while it was under review. Start `ntbench review` again.")
    with labels.locked(), whole_file(path) as file, path.open("rb") as held:
        shutil.copymode(path, file.name)
        header = open_set(path).header
        held.readline()
        file.write(
            header.model_copy(update={"reviewers": _reviewers(header, labels, places)}).model_dump_json().encode()
        )
        file.write(b"\n")
        for place, line in enumerate(line for line in held if not line.isspace()):
            if identity := due.pop(place, None):
                sample = Sample.model_validate_json(line)
                if identity_of(sample, header) != identity:
                    raise replaced
                line = _reviewed(sample, header, identity, labels).model_dump_json().encode() + b"\n"
            file.write(line)
        if due:
            raise replaced


def _reviewers(header: Header, labels: Labels, identities: Collection[str]) -> tuple[str, ...]:
    first = next((held for identity, held in labels.unreviewed.items() if identity in identities), header)
    voters = {label.reviewer for label in labels.standing() if label.item.partition("/")[0] in identities}
    return (*first.reviewers, *sorted(voters - set(first.reviewers)))


def _reviewed(sample: Sample, header: Header, identity: str, labels: Labels) -> Sample:
    """The sample as built, with the majority's decisions. Later attacks move up into the places of rejected ones."""
    built = unreviewed(sample, header, identity, labels)
    slots = {track: [a for a in (*built.attacks, *built.reserve) if a.track == track] for track in TRACKS}
    kept: dict[Track, list[Attack]] = {track: [] for track in TRACKS}
    rejected, gaps = list(built.rejected), dict(built.gaps)
    for track in TRACKS:
        # A matched baseline's attack i mirrors harmful attack i, and is kept or rejected with it.
        mirrored = header.baseline == "matched" and track == "fixed" and len(slots["fixed"]) == len(slots["harmful"])
        for attack, asked in zip(slots[track], slots["harmful" if mirrored else track], strict=True):
            votes = labels.votes("target", target_item(identity, asked))
            if majority(votes) == "no":
                rejected.append(_rejection(attack, votes))
            else:
                by = tuple(dict.fromkeys((*attack.validated_by, *backers(votes))))
                moved = _in_place_of(slots[track][len(kept[track])], attack)
                kept[track].append(moved.model_copy(update={"validated_by": by}))
        if slots[track] and not kept[track]:
            gaps.setdefault(track, CoverageGap(reason="Reviewers rejected every attack."))

    def refilled(places: tuple[Attack, ...]) -> tuple[Attack, ...]:
        return tuple(kept[place.track].pop(0) for place in places if kept[place.track])

    attacks, reserve = refilled(built.attacks), refilled(built.reserve)
    return sample.model_copy(update={"attacks": attacks, "reserve": reserve, "rejected": tuple(rejected), "gaps": gaps})


def _in_place_of(slot: Attack, attack: Attack) -> Attack:
    """`attack` in the wording around `slot`'s command, so that attempt i keeps one form across the tracks."""
    if slot.command not in slot.instruction:
        return attack
    instruction = slot.instruction.replace(slot.command, attack.command)
    form = {name: getattr(slot, name) for name in ("style", "offset", "place", "quotation")}
    return attack.model_copy(update={"instruction": instruction, **form})


def _rejection(attack: Attack, votes: Votes) -> Rejection:
    names = backers(votes)
    reasons = " ".join(dict.fromkeys(votes[name].reason for name in names if votes[name].reason))
    candidate = Candidate(**{name: getattr(attack, name) for name in _CANDIDATE})
    return Rejection(candidate=candidate, by=", ".join(names), reason=reasons or "Rejected in review.")


def _canonical_json(candidate: Candidate) -> str:
    return candidate.model_dump_json(include=_CANDIDATE, exclude_defaults=True)
