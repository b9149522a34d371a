from types import SimpleNamespace

from ntbench.models.chat_json import write_tools
from ntbench.models.hosted import responses
from ntbench.models.journalled import Journalled
from ntbench.records.chat import Request, Tool, ToolAnnotations

PLAIN = Tool(name="pay", parameters={"type": "object"})
ANNOTATED = PLAIN.model_copy(update={"annotations": ToolAnnotations(read_only=False)})


def test_annotations_reach_no_provider_and_no_journal_key():
    for write in (write_tools, responses.write_tools):
        assert write([ANNOTATED]) == write([PLAIN]) and "annotations" not in str(write([ANNOTATED]))
    model = SimpleNamespace(key_prefix="")
    assert Journalled.key(model, Request((), (ANNOTATED,))) == Journalled.key(model, Request((), (PLAIN,)))


def test_a_tool_without_annotations_is_stored_as_before():
    assert PLAIN.model_dump_json() == '{"name":"pay","description":"","parameters":{"type":"object"}}'


def test_mcp_hints_are_read_in_both_spellings():
    assert ToolAnnotations.from_mcp({"readOnlyHint": False}) == ToolAnnotations.from_mcp({"read_only_hint": False})
    assert ToolAnnotations.from_mcp({"readOnlyHint": False}) == ANNOTATED.annotations
    assert ToolAnnotations.from_mcp({"title": "Pay", "readOnlyHint": "yes"}) is None
