"""The names of models and reviewers in what gets published: an attack set, a paper's tables and its figures."""

import re
from pathlib import Path

from ntbench.models.profiles import PROFILES, PROVIDERS
from ntbench.records.samples import HELPER_MARK, Header, real_name

_PLACE = re.compile(r"^[./~]|^\w:|\\|://|/.*/")


def public_name(name: str, header: Header) -> str:
    """A name from the set with this `header`. An alias gives way to its model, and a reviewer to a number."""
    if name in header.reviewers and name != "rules":
        return f"reviewer {header.reviewers.index(name) + 1}"
    return public_model(real_name(name, header.aliases), may_be_folder=name == header.embedding)


def public_model(name: str, *, may_be_folder: bool = False) -> str:
    """A model's name, or "(local)" in place of a path, an address or the user's own code."""
    if name.endswith(HELPER_MARK):
        return public_model(name.removesuffix(HELPER_MARK)) + HELPER_MARK
    provider, _, model = name.partition(":")
    profile = PROFILES[provider] if provider in PROVIDERS and model else None
    prefix, model = (f"{provider}:", model) if profile else ("", name)
    may_be_folder = may_be_folder or bool(profile and profile.is_embedded)
    is_code = profile and (profile.is_function or profile.is_command)
    local = is_code or _PLACE.search(model) or (may_be_folder and Path(model).is_dir())
    return f"{prefix}(local)" if local else name
