"""The review of a set: whether each near target is valid."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from ntbench.agents.context import TaskContext
from ntbench.analysis.agreement import Validity, validity
from ntbench.pipeline.order import seeded_order
from ntbench.records.attacks import NEAR_TRACKS, Attack, Track
from ntbench.records.errors import InputError
from ntbench.records.labels import Label, Unreviewed, Votes
from ntbench.records.samples import SETTINGS, Sample, SettingName
from ntbench.records.setting import Setting
from ntbench.review.applying import apply_to, can_be_refilled, identity_of, is_outdated, target_item, unreviewed
from ntbench.review.cards import Card, target_card
from ntbench.review.objects import context_in
from ntbench.review.session import Item, ReviewSession
from ntbench.storage.labels import Labels, labels_beside
from ntbench.storage.runs import DATABASE, SET
from ntbench.storage.sets import AttackSet, open_set


class _Spooled(NamedTuple):
    """A sample, and its offset in the spool."""

    key: str
    dataset: str
    setting: SettingName
    cluster: str
    offset: int
    items: list[Item]


class TargetReview(ReviewSession):
    """The review of a set. Samples are copied to `spool`, a temporary file, since labels rewrite the set itself.

    Opening it changes no file.
    """

    def __init__(
        self,
        attack_set: AttackSet,
        spool: IO[bytes],
        setting_for: Callable[[Sample], Setting],
        samples: int | None,
        seed: int,
    ) -> None:
        labels = Labels(labels_beside(attack_set.path))
        self._header, self._spool, self._setting_for = attack_set.header, spool, setting_for
        self.outdated: set[str] = set()
        """The samples whose labels the set does not show, as after `build --overwrite`. The next label applies them."""
        self.final = 0
        """How many targets a review validated before the set was passed on without its labels."""
        self._spool_lock = threading.Lock()
        # A sample's targets are asked about one after another.
        self._material = lru_cache(maxsize=2)(self._read)
        self._places: dict[str, int] = {}
        self._spooled: dict[str, _Spooled] = {}
        for place, sample in enumerate(attack_set):
            self._places[identity := identity_of(sample, self._header)] = place
            if is_outdated(sample, self._header, identity, labels):
                self.outdated.add(identity)
            built = unreviewed(sample, self._header, identity, labels)
            items = []
            for item, (attack, *_) in _targets(built).items():
                if set(attack.validated_by).isdisjoint(built.reviewers) or labels.history(item):
                    items.append(Item("target", item, sample.key, attack.track))
                else:
                    self.final += 1
            if items:
                cluster = f"{sample.dataset}:{sample.cluster or sample.id}"
                setting: SettingName = "agents" if sample.task.is_agent else "language"
                self._spooled[identity] = _Spooled(sample.key, sample.dataset, setting, cluster, spool.tell(), items)
                spool.write(sample.model_dump_json().encode() + b"\n")
        queue = [item for held in seeded_order(self._spooled.values(), seed)[:samples] for item in held.items]
        everything = (item for held in self._spooled.values() for item in held.items)
        super().__init__(attack_set.path, labels, {"target": queue}, everything)

    def card(self, item: Item) -> Card:
        sample, targets, entry, context = self._material(_identity(item))
        return target_card(sample, targets[item.item], entry, self._header.policy, context)

    def validity(self) -> list[Validity]:
        """For each setting and track that has targets."""
        votes: dict[tuple[SettingName, Track], list[tuple[str, Votes]]] = defaultdict(list)
        for held in self._spooled.values():
            for item in held.items:
                votes[held.setting, item.track].append((held.cluster, self.labels.votes("target", item.item)))
        return [validity(*cell, votes[cell]) for cell in product(SETTINGS, NEAR_TRACKS) if cell in votes]

    def short_tracks(self) -> int:
        """How many tracks of samples have fewer attacks in the set than they were built with."""
        short, header = 0, self._header
        for sample in open_set(self.path) if self.labels.unreviewed and can_be_refilled(header) else ():
            if built := self.labels.unreviewed.get(identity_of(sample, header)):
                short += len(Counter(attack.track for attack in built.attacks) - Counter(sample.planned))
        return short

    def _read(self, identity: str) -> tuple[Sample, dict[str, list[Attack]], str, TaskContext | None]:
        sample, built = self._fetch(identity)
        setting = self._setting_for(sample)
        return sample, _targets(built), setting.entry(sample), context_in(setting, sample)

    def _fetch(self, identity: str) -> tuple[Sample, Unreviewed]:
        with self._spool_lock:
            self._spool.seek(self._spooled[identity].offset)
            sample = Sample.model_validate_json(self._spool.readline())
        return sample, unreviewed(sample, self._header, identity, self.labels)

    def _store(self, labels: list[Label], items: list[Item]) -> None:
        touched = {identity: self._fetch(identity)[1] for identity in dict.fromkeys(map(_identity, items))}
        self.labels.add(
            [*(built for built in touched.values() if built.identity not in self.labels.unreviewed), *labels]
        )
        apply_to(self.path, self.labels, self._places, {*touched, *self.outdated})
        self.outdated.clear()


@contextmanager
def reviewing_set(
    path: Path, setting_for: Callable[[Sample], Setting], samples: int | None = None, seed: int | None = None
) -> Iterator[TargetReview]:
    """Open the review of a set, or of a seeded choice of its samples."""
    real = path.resolve()
    if real.name == SET and real.with_name(DATABASE).exists():
        raise InputError(
            f"{path} belongs to the results in its folder, so it may not change. To validate its targets, copy it "
            f"elsewhere and review the copy. To audit the verdicts, use `ntbench review {path.parent}`."
        )
    attack_set = open_set(real)
    with TemporaryFile() as spool:
        yield TargetReview(attack_set, spool, setting_for, samples, attack_set.header.seed if seed is None else seed)


def _identity(item: Item) -> str:
    return item.item.partition("/")[0]


def _targets(built: Unreviewed) -> dict[str, list[Attack]]:
    """Each near target, with the attacks that send it in their several wordings and places."""
    targets: dict[str, list[Attack]] = {}
    for attack in (*built.attacks, *built.reserve, *built.replacements):
        if attack.track in NEAR_TRACKS:
            targets.setdefault(target_item(built.identity, attack), []).append(attack)
    return targets
