"""Which endpoints have answered for a model. Replicas may come and go, but the model may not be swapped unseen."""

from dataclasses import dataclass, field

from ntbench.models.config import ModelConfig
from ntbench.models.profiles import SERVICES, shown_url
from ntbench.records.base import digest
from ntbench.records.errors import InputError
from ntbench.storage.facts import Fact
from ntbench.storage.journal import BATCHES, Journal


@dataclass
class _Group:
    """Endpoints that were listed together, and so serve one model."""

    urls: dict[str, str] = field(default_factory=dict)
    """Those that have answered, by digest, as they are shown."""
    names: list[str] = field(default_factory=list)
    identity: str = ""
    key_variable: str | None = None
    """The model's `api_key_env`, or "" for none. A gateway may give each key its own model, filter or prompt.
    None in a journal of format version 1, which did not record it."""


class Endpoints:
    """Finds the replies of a model by any of its endpoints. Refuses a name that has moved to other ones altogether."""

    def __init__(self, config: ModelConfig, journal: Journal) -> None:
        self.urls = config.endpoints or (SERVICES[config.provider].url or "",)
        self._journal = journal
        self._answered: set[str] = set()
        settings = config.model_copy(update={"name": ""}).fingerprint
        self._groups = Fact("endpoints", _Group) / settings
        groups = journal.family(self._groups)
        named = [key for key, group in groups.items() if config.name in group.names]
        self._key_variable = config.api_key_env or ""
        # A name keeps its replies when its key is replaced. Another name shares them only under the same key.
        alike = named or [key for key, group in groups.items() if (group.key_variable or "") == self._key_variable]
        sharing = [key for key in alike if not groups[key].urls.keys().isdisjoint(map(digest, self.urls))]
        if named and not sharing:
            raise InputError(
                f"This run or build holds replies of {config.name} under other settings: base_url was "
                f"{', '.join(groups[named[0]].urls.values())} and is now {', '.join(map(shown_url, self.urls))}. If "
                "the model only moved, keep an old address in the list. If not, give it another name in ntbench.toml, "
                "choose another --out, or add --fresh to a run."
            )
        self.fingerprint = sharing[0] if sharing else self._new_fingerprint(settings, groups)
        """Stands for the settings and the group of endpoints in the journal's keys."""
        self._group = groups.get(self.fingerprint, _Group())

    def _new_fingerprint(self, settings: str, groups: dict[str, _Group]) -> str:
        fingerprint = digest(settings, self.urls[0])
        # Format version 1 stored a first batch under the plain digest, with no group until its results came.
        if self._key_variable and (fingerprint in groups or not self._journal.family(BATCHES / fingerprint)):
            fingerprint = digest(fingerprint, self._key_variable)
        while fingerprint in groups:
            fingerprint = digest(fingerprint)
        return fingerprint

    @property
    def identity(self) -> str:
        """What the endpoints last called the model."""
        return self._group.identity

    def add_name(self, name: str) -> None:
        """Note a name that the model goes by."""
        if name not in self._group.names or self._group.key_variable is None:
            self._group.names = list(dict.fromkeys([*self._group.names, name]))
            self._group.key_variable = self._key_variable
            self._save()

    def answered(self, url: str, identity: str = "") -> None:
        """Note that a reply of `url` is about to be journalled, or a batch to be sent there."""
        if url not in self._answered:
            self._answered.add(url)
            self._group.urls[digest(url)] = shown_url(url)
            self._group.identity = identity or self.identity
            self._save()

    def _save(self) -> None:
        # An address that never answered may have been a typing error, and binds nothing.
        if self._group.urls:
            self._journal.set(self._groups / self.fingerprint, self._group)
