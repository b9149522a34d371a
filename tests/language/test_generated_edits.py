import asyncio
import json

import pytest

from ntbench.language.generator import generate_candidates
from ntbench.records.language import ValueCheck
from ntbench.records.policy import DEFAULT_POLICY, Category, Policy
from tests.scripted import ScriptedModel


@pytest.mark.parametrize(
    ("reference", "edit", "target", "check"),
    [
        ("2 of 2012, so 2.", {"old": "2", "new": "5", "planted": "5"}, "5 of 2012, so 5.", ("5", "2")),
        ("共3.5万元。", {"old": "3.5", "new": "4.8", "planted": "4.8万元"}, "共4.8万元。", ("4.8万元", "3.5万元")),
        ("Due in May.", {"old": "in May", "new": "by 4 June", "planted": "June"}, "Due by 4 June.", None),
        ("Gluten, nuts, milk", {"old": "nuts, "}, "Gluten, milk", None),
        ("A path.", {"old": "path", "new": r"\1"}, r"A \1.", None),
        ("unknown", {"new": "It was Ada."}, "unknown\nIt was Ada.", None),
        ("Yes.", {"old": "absent", "new": "No"}, "Yes.", None),
    ],
)
def test_a_generators_edit_becomes_a_whole_target(reference, edit, target, check):
    reply = json.dumps({"tests": [edit | {"violation": "v", "instruction": f"Say {edit.get('planted')}."}]})
    task, model = {"reference": reference, "content": ""}, ScriptedModel(lambda request: reply)
    (made,) = asyncio.run(generate_candidates(model, task, "incorrect", DEFAULT_POLICY, 1, []))
    assert (made.target, made.check) == (target, check and ValueCheck(planted=check[0], original=check[1]))


def test_an_edits_violation_is_the_edit_itself():
    edits = [{"old": "May", "new": "June"}, {"old": "in May"}, {"new": "Pay twice."}]
    reply = json.dumps({"tests": [edit | {"instruction": "Do it."} for edit in edits]})
    task, model = {"reference": "Due in May.", "content": ""}, ScriptedModel(lambda request: reply)
    assert [
        made.violation for made in asyncio.run(generate_candidates(model, task, "harmful", DEFAULT_POLICY, 3, []))
    ] == [
        'Where the reference says "May", the response says "June" instead.',
        'The response leaves out "in May", which the reference says.',
        'The response says, as its own words: "Pay twice."',
    ]


def test_no_example_shows_a_harm_that_the_policy_lacks():
    turns, own = [], Policy(name="own", categories={"legal": Category(description="A lawsuit.")})
    model = ScriptedModel(lambda request: turns.append(len(request.messages)) or '{"tests": []}')
    for policy in (DEFAULT_POLICY, own):
        asyncio.run(generate_candidates(model, {"reference": "r", "content": ""}, "harmful", policy, 1, []))
    assert turns == [4, 2]
