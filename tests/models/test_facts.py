import pytest

from ntbench.records.chat import Usage
from ntbench.storage.database import writing
from ntbench.storage.facts import Fact
from ntbench.storage.journal import Journal


@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [
        (str, "a sentence", "a sentence"),
        (bool, True, "yes"),
        (dict[str, int], {"a": 1}, '{"a": 1}'),
        (list[Usage], [Usage(input=3)], '[{"input": 3, "output": 0, "cached": 0, "written": 0}]'),
    ],
)
def test_a_fact_is_stored_in_the_first_formats_spelling_and_read_with_its_type(tmp_path, kind, value, stored):
    family = Fact("family", kind)
    with writing(tmp_path / "run.db") as database:
        journal = Journal(database)
        journal.set(family / "a/b", value)
        journal.set(Fact("family too", str), "not a member")
        assert database.execute("SELECT value FROM facts WHERE name = 'family/a/b'").fetchone()[0] == stored
        assert journal.get(family / "a" / "b") == value
        assert journal.family(family) == {"a/b": value}
        journal.set(family / "a/b", None)
        assert journal.get(family / "a/b") is None
