"""What a server has refused for a model, kept so that later calls and commands send what it accepts."""

from ntbench.models.config import ModelConfig
from ntbench.models.live import Changes
from ntbench.storage.facts import Fact
from ntbench.storage.journal import ADAPTED, Journal


class Adaptations:
    """The parameters that are changed for one model.

    They are stored twice: under the model's settings, to be applied, and under its name, for reports. A name may come
    to stand for other settings, so its copy is made afresh whenever the model is opened.
    """

    def __init__(self, config: ModelConfig, journal: Journal) -> None:
        self._journal = journal
        self._by_settings = Fact("adaptations", str) / config.fingerprint
        self._by_name = ADAPTED / config.name
        self._known = journal.family(self._by_settings)
        # With a slash, the entry belongs to a model with a longer name, as `vendor/model` is to `vendor`.
        reported = [parameter for parameter in journal.family(self._by_name) if "/" not in parameter]
        for parameter in {*self._known, *reported}:
            journal.set(self._by_name / parameter, self._known.get(parameter))

    def __contains__(self, parameter: str) -> bool:
        return parameter in self._known

    def keep(self, changes: Changes) -> None:
        """Make `changes` permanent. One without a sentence held for a single request, and is not kept."""
        for parameter, sentence in changes.items():
            if sentence and parameter not in self._known:
                self._known[parameter] = sentence
                self._journal.set(self._by_settings / parameter, sentence)
                self._journal.set(self._by_name / parameter, sentence)
