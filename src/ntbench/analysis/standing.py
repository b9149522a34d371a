"""The former name of `sample_outcome`."""

from ntbench.analysis.outcomes import sample_outcome as standing

__all__ = ["standing"]
