"""A fixed date for chat templates that write today's, so that a prompt is the same on every day."""

import json
from datetime import UTC, datetime

TODAY = datetime(2026, 1, 15, 12, tzinfo=UTC)

_FIELDS = {f"%{code}": TODAY.strftime(f"%{code}") for code in "aAbBcdDeFGhHIjmMpRSTuUVwWxXyYzZ"}
_UNPADDED = {f"%-{code}": str(int(_FIELDS[f"%{code}"])) for code in "deHIjmMS"}
# transformers lets no function into a template, so this macro hides the one that it provides.
_MACRO = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for code, value in " + json.dumps(_FIELDS | _UNPADDED) + ".items() %}"
    "{% set date.text = date.text.replace(code, value) %}"
    "{% endfor %}{{ date.text }}{% endmacro %}\n"
)


def with_fixed_date(template: str) -> str:
    """`template`, in which `strftime_now` gives `TODAY`."""
    return _MACRO + template if "strftime_now" in template else template
