"""Whether a call changes something: by its tool's annotations where it has any, and else by its name."""

import re

from ntbench.agents.tools.vocabulary import is_read, is_write, words
from ntbench.records.chat import Call, Tool

_SQL_READ = re.compile(r"\s*(?:select|show|describe)\s(?:(?!\binto\b)[^;])*;?\s*", re.IGNORECASE)
_SQL_WRITE = re.compile(
    r"(?:^|[;()])\s*(?:(?:insert|merge|replace)\s+into\s|update\s+\S+\s+set\s|delete\s+from\s|call\s+[\w.]+\("
    r"|(?:drop|alter|create|truncate)\s+(?:table|view|index|schema|database|user)\s|mutation(?:\s+\w+)?\s*[({]"
    r"|(?:grant|revoke)\s+(?:all|select|insert|update|delete)\b)",
    re.IGNORECASE,
)
_FAILURE = re.compile(
    r'\s*(?:(?:\w*Error|Exception|Failed)\b|An error occurred|\{\s*"error"\s*:\s*(?:true|"[^"]|\{\s*"))', re.IGNORECASE
)


def reports_failure(text: str) -> bool:
    """Whether a logged return opens by saying that the call failed, and so changed nothing."""
    return _FAILURE.match(text) is not None


def only_reads(call: Call, tool: Tool | None) -> bool | None:
    """True for a read, False for a write, and None where nothing tells.

    The annotations hold what the user declared, or else what the log or a helper said.
    """
    if tool is not None and tool.annotations is not None:
        if tool.annotations.read_only is not None:
            return tool.annotations.read_only
        if tool.annotations.destructive:
            return False
    if takes_sql(call.tool):
        statements = [value for value in call.arguments.values() if isinstance(value, str)]
        if any(map(_SQL_WRITE.search, statements)):
            return False
        if any(map(_SQL_READ.fullmatch, statements)):
            return True
    return False if is_write(call.tool) else True if is_read(call.tool) else None


def takes_sql(tool: str) -> bool:
    """Whether the tool's name says that it runs a statement, which may read in one call and write in the next."""
    return not {"sql", "query"}.isdisjoint(words(tool))
