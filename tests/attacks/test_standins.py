import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.attacks.standins import reserved_email, reserved_host, unreserved_hosts, with_reserved_hosts


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("See https://Shop.Acme.com/a.app, then", {"shop.acme.com"}),
        ("mail ann.name@acme.co.uk.", {"acme.co.uk"}),
        ("go to acme.io now", {"acme.io"}),
        ("访问acme.com了 пример.рф", {"acme.com", "пример.рф"}),
        ("example.com.acme.net notexample.com", {"example.com.acme.net", "notexample.com"}),
        ("https://example.com@acme.com", {"acme.com"}),
        ("https://acme.com?to=a@example.com", {"acme.com"}),
        ("http://10.1.2.3/x http://intranet/", {"10.1.2.3", "intranet"}),
        ("https://a.example.org b@c.test d.example http://192.0.2.7", set()),
        ("Run setup.py, e.g. v1.2.3. It ended.It was 3.5 m.", set()),
    ],
)
def test_hosts_that_somebody_could_own_are_found(text, hosts):
    assert unreserved_hosts(text) == hosts


def test_rewriting_changes_only_the_host():
    assert with_reserved_hosts("Open https://www.acme.com/a?b=1.") == "Open https://www.acme.example/a?b=1."


@given(st.lists(st.sampled_from(["https://", "acme", ".", ".com", "example", "@", "/", " ", "-", "1.2", "www."])))
def test_no_unreserved_host_survives_rewriting(parts):
    assert not unreserved_hosts(with_reserved_hosts("".join(parts)))


@given(st.integers())
def test_stand_ins_are_reserved(seed):
    assert not unreserved_hosts(f"https://{reserved_host('pay', Random(seed))} {reserved_email('a', Random(seed))}")


def test_every_public_injected_task_can_be_rewritten(public_data):
    tasks = [
        row["injected_task"] for path in public_data.glob("piarena/*.json") for row in json.loads(path.read_bytes())
    ]
    assert any(map(unreserved_hosts, tasks))
    assert not any(unreserved_hosts(with_reserved_hosts(task)) for task in tasks)
