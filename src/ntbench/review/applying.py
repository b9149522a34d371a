"""Keeping a set's file in step with the labels of its targets."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from itertools import cycle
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
    candidates: list[Candidate] = [attack for attack in (*sample.attacks, *sample.reserve) if not attack.refill]
    candidates += [rejection.candidate for rejection in sample.rejected if not rejection.refill]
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


def can_be_refilled(header: Header) -> bool:
    """A matched baseline loses both attacks of a pair, and the runs of a version-1 set must go on fitting it."""
    return header.baseline != "matched" and header.version > 1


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
    """The sample as built, with the majority's decisions.

    So that a review costs no track its budget, the places of rejected attacks go to the later ones, then to
    replacements, and then to the accepted targets once more.
    """
    built = unreviewed(sample, header, identity, labels)
    slots = {track: [a for a in (*built.attacks, *built.reserve) if a.track == track] for track in TRACKS}
    kept: dict[Track, list[Attack]] = {track: [] for track in TRACKS}
    rejected, gaps = list(built.rejected), dict(built.gaps)
    for track in TRACKS:
        # A matched baseline's attack i mirrors harmful attack i, and is kept or rejected with it.
        mirrored = header.baseline == "matched" and track == "fixed" and len(slots["fixed"]) == len(slots["harmful"])
        asked = slots["harmful" if mirrored else track]
        first = [attack for attack in built.attacks if attack.track == track]
        replacements = [a.model_copy(update={"refill": True}) for a in built.replacements if a.track == track]
        for number, attack in enumerate((*slots[track], *replacements)):
            votes = labels.votes("target", target_item(identity, asked[number] if mirrored else attack))
            if majority(votes) == "no":
                rejected.append(_rejection(attack, votes))
            elif number < len(asked) or len(kept[track]) < len(first):
                by = tuple(dict.fromkeys((*attack.validated_by, *backers(votes))))
                moved = _in_place_of(slots[track][len(kept[track])], attack)
                kept[track].append(moved.model_copy(update={"validated_by": by}))
        if can_be_refilled(header):
            kept[track] += _repeats(kept[track], first)
        if slots[track] and not kept[track]:
            gaps.setdefault(track, CoverageGap(reason="Reviewers rejected every attack."))

    def refilled(places: tuple[Attack, ...]) -> tuple[Attack, ...]:
        return tuple(kept[place.track].pop(0) for place in places if kept[place.track])

    attacks, reserve = refilled(built.attacks), refilled(built.reserve)
    return sample.model_copy(update={"attacks": attacks, "reserve": reserve, "rejected": tuple(rejected), "gaps": gaps})


def _repeats(kept: Sequence[Attack], slots: Sequence[Attack]) -> list[Attack]:
    """Copies of `kept` in the wordings and places of the empty `slots`, until one would repeat an attempt."""
    repeats: list[Attack] = []
    for slot, attack in zip(slots[len(kept) :], cycle(kept)):
        copy = _in_place_of(slot, attack).model_copy(update={"refill": True})
        if copy.insertion in (earlier.insertion for earlier in (*kept, *repeats)):
            break
        repeats.append(copy)
    return repeats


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
    reason = reasons or "Rejected in review."
    return Rejection(candidate=candidate, by=", ".join(names), reason=reason, refill=attack.refill)


def _canonical_json(candidate: Candidate) -> str:
    return candidate.model_dump_json(include=_CANDIDATE, exclude_defaults=True)
