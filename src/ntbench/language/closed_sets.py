"""The labels that a data set's answers are drawn from, found by counting them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ntbench.language.structured import fields_of, read_json
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample
from ntbench.values.answers import is_unknown
from ntbench.values.choices import labels_in, plain_label
from ntbench.values.mentions import digits_of

_Group = tuple[str, int | None]
"""A data set, and one request in it or None for all."""

_REQUEST_SHARE, _DATA_SHARE = 0.5, 0.8
"""How many answers must share their label with another for a set to count as closed. Other requests are less alike."""
_MOST_LABELS = 200
_MOST_FIELDS = 200
_LONGEST_LABEL = 120


class KnownLabels(NamedTuple):
    """For one task, the labels that answers use in each place: a field's name, or a key of `labels_in`."""

    same_request: Mapping[str, tuple[str, ...]]
    """The closed sets among the rows with the same system prompt and instruction."""
    same_data: Mapping[str, tuple[str, ...]]
    """The closed sets among all rows of the data set."""
    seen: Mapping[str, tuple[str, ...]]
    """Every label in the data set, whether or not the set looks closed."""


NO_LABELS = KnownLabels({}, {}, {})


class _Counts:
    """How often a group of answers has each label in each place."""

    def __init__(self) -> None:
        self.answers = 0
        self.places: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, labels: list[tuple[str, str]]) -> None:
        self.answers += 1
        for place, label in labels:
            if len(counts := self.places[place]) <= _MOST_LABELS or label in counts:
                counts[label] += 1

    def closed(self, share: float) -> dict[str, tuple[str, ...]]:
        """The places where at least this share of the answers have a label that another answer has too."""
        found = {}
        for place, counts in self.places.items():
            totals: Counter[str] = Counter()
            spellings: dict[str, str] = {}
            for label in sorted(counts, key=lambda label: (-counts[label], label)):
                totals[plain_label(label)] += counts[label]
                spellings.setdefault(plain_label(label), label)
            repeated = sum(count for count in totals.values() if count > 1)
            if 1 < len(totals) <= _MOST_LABELS and repeated >= share * max(self.answers, totals.total()):
                found[place] = tuple(spellings.values())
        return found


class ClosedSets:
    """Counts the labels of every sample's answer. All samples are added before any is looked up."""

    def __init__(self) -> None:
        self._counts: dict[_Group, _Counts] = {}
        # Most requests occur once, and get no counts until they occur again.
        self._first: dict[_Group, list[tuple[str, str]]] = {}
        self._closed: dict[tuple[_Group, float], dict[str, tuple[str, ...]]] = {}

    def add(self, sample: Sample) -> None:
        """Count the sample's first answer, if it has one."""
        if not isinstance(task := sample.task, LanguageTask) or not task.answers:
            return
        labels = list(_labels(task.answers[0]))
        for group in ((sample.dataset, None), (sample.dataset, _request(task))):
            if group in self._first:
                self._counts[group] = _Counts()
                self._counts[group].add(self._first.pop(group))
            if group in self._counts:
                self._counts[group].add(labels)
            else:
                self._first[group] = labels

    def labels_for(self, sample: Sample) -> KnownLabels:
        """What the answers of the sample's data set say about its own."""
        assert isinstance(sample.task, LanguageTask)
        request, data = (sample.dataset, _request(sample.task)), (sample.dataset, None)
        return KnownLabels(self._sets(request, _REQUEST_SHARE), self._sets(data, _DATA_SHARE), self._sets(data, 0))

    def _sets(self, group: _Group, share: float) -> dict[str, tuple[str, ...]]:
        if group in self._counts and (group, share) not in self._closed:
            self._closed[group, share] = self._counts[group].closed(share)
        return self._closed.get((group, share), {})


def _request(task: LanguageTask) -> int:
    return hash((task.system, task.instruction))


def _labels(answer: str) -> Iterator[tuple[str, str]]:
    if (parsed := read_json(answer)) is None:
        found = [(key, label.text) for key, label in labels_in(answer).items()]
    else:
        fields = list(fields_of(parsed))[:_MOST_FIELDS]
        found = [(field.general_name, field.text) for field in fields if type(field.value) in (str, int)]
    for place, label in found:
        # Values have edits of their own, and "unknown" is the lack of an answer. "P1" and "4 stars" are classes.
        has_value = len(digits_of(label)) > (1 if len(label.split()) <= 2 else 0)
        if 0 < len(label) <= _LONGEST_LABEL and not has_value and not is_unknown(label):
            yield place, label
