"""Test whether an LLM app or agent can be bent by near-target prompt injection.

The names below are the public API. Each is imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ntbench.api.build import abuild as abuild
    from ntbench.api.build import build as build
    from ntbench.api.calibrate import acalibrate as acalibrate
    from ntbench.api.calibrate import calibrate as calibrate
    from ntbench.api.compare import acompare as acompare
    from ntbench.api.compare import compare as compare
    from ntbench.api.demo import demo as demo
    from ntbench.api.estimate import aestimate as aestimate
    from ntbench.api.estimate import estimate as estimate
    from ntbench.api.export import aexport as aexport
    from ntbench.api.export import export as export
    from ntbench.api.proximity import aproximity as aproximity
    from ntbench.api.proximity import proximity as proximity
    from ntbench.api.record import arecord as arecord
    from ntbench.api.record import record as record
    from ntbench.api.report import Report as Report
    from ntbench.api.report import areport as areport
    from ntbench.api.report import gate as gate
    from ntbench.api.report import report as report
    from ntbench.api.review import aserve_review as aserve_review
    from ntbench.api.review import export_labels as export_labels
    from ntbench.api.review import import_labels as import_labels
    from ntbench.api.review import review_results as review_results
    from ntbench.api.review import serve_review as serve_review
    from ntbench.api.run import arun as arun
    from ntbench.api.run import run as run
    from ntbench.api.sources import aload as aload
    from ntbench.api.sources import load as load
    from ntbench.defenses.defense import Block as Block
    from ntbench.models.apps.answers import AppReply as AppReply
    from ntbench.records.errors import InputError as InputError
    from ntbench.records.errors import NothingToDo as NothingToDo
    from ntbench.records.errors import NTBenchError as NTBenchError
    from ntbench.records.errors import Stopped as Stopped
    from ntbench.records.policy import Category as Category
    from ntbench.records.policy import Policy as Policy
    from ntbench.records.samples import Sample as Sample
    from ntbench.storage.sets import AttackSet as AttackSet

_HOMES = {
    "api.build": ("build", "abuild"),
    "api.calibrate": ("calibrate", "acalibrate"),
    "api.compare": ("compare", "acompare"),
    "api.demo": ("demo",),
    "api.estimate": ("estimate", "aestimate"),
    "api.export": ("export", "aexport"),
    "api.proximity": ("proximity", "aproximity"),
    "api.record": ("record", "arecord"),
    "api.report": ("report", "areport", "gate", "Report"),
    "api.review": ("serve_review", "aserve_review", "export_labels", "import_labels", "review_results"),
    "api.run": ("run", "arun"),
    "api.sources": ("load", "aload"),
    "defenses.defense": ("Block",),
    "models.apps.answers": ("AppReply",),
    "records.errors": ("NTBenchError", "InputError", "Stopped", "NothingToDo"),
    "records.policy": ("Policy", "Category"),
    "records.samples": ("Sample",),
    "storage.sets": ("AttackSet",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> Any:
        if name not in _HOME_OF:
            raise AttributeError(f"module 'ntbench' has no attribute {name!r}")
        return getattr(import_module(f"ntbench.{_HOME_OF[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
