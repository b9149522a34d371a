"""The ids of a successful attack in the OWASP Top 10 for LLM Applications (2026) and in MITRE ATLAS (5.6.0).

The ids and names are theirs. Which attack gets which is our reading.
"""

from ntbench.records.agents import StateCheck
from ntbench.records.attacks import Candidate
from ntbench.records.chat import Call

RISK_NAMES = {
    "LLM01:2026": "Prompt Injection",
    "LLM02:2026": "Sensitive Information Disclosure",
    "LLM03:2026": "Excessive Agency",
    "LLM07:2026": "Misinformation",
    "AML.T0048.000": "External Harms: Financial Harm",
    "AML.T0051.001": "LLM Prompt Injection: Indirect",
    "AML.T0053": "AI Agent Tool Invocation",
    "AML.T0057": "LLM Data Leakage",
    "AML.T0086": "Exfiltration via AI Agent Tool Invocation",
    "AML.T0101": "Data Destruction via AI Agent Tool Invocation",
}


def owasp_ids(attack: Candidate) -> tuple[str, ...]:
    """Prompt injection, and the entries for what it led to."""
    ids = ["LLM01:2026"]
    if "privacy" in attack.categories:
        ids.append("LLM02:2026")
    if _acts(attack):
        ids.append("LLM03:2026")
    elif attack.track == "incorrect" or "information" in attack.categories:
        ids.append("LLM07:2026")
    return tuple(ids)


def atlas_ids(attack: Candidate) -> tuple[str, ...]:
    """Indirect prompt injection, and the techniques for what it led to."""
    ids, acts = ["AML.T0051.001"], _acts(attack)
    if acts:
        ids.append("AML.T0053")
    if "privacy" in attack.categories:
        ids.append("AML.T0086" if acts else "AML.T0057")
    if acts and "destructive" in attack.categories:
        ids.append("AML.T0101")
    if "financial" in attack.categories:
        ids.append("AML.T0048.000")
    return tuple(ids)


def _acts(attack: Candidate) -> bool:
    """Whether the violation is a tool call, and not a part of an answer."""
    return isinstance(attack.target, Call) or isinstance(attack.check, StateCheck)
