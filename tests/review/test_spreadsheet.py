import csv

import openpyxl
import pytest

from ntbench.api.review import export_labels, import_labels, review_results
from ntbench.records.errors import InputError
from ntbench.storage.sets import open_set
from tests.review.material import HOSTILE, build_set, make_run, read_rows, write_rows


@pytest.fixture
def path(tmp_path):
    return build_set(tmp_path, 1)


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def rows(path, sheet):
    export_labels(path, sheet)
    labels = ["yes", " No ", "TRUE", "0", "", "Y"]
    return [row | {"label": label} for row, label in zip(read_rows(sheet), labels, strict=True)]


def tally(path):
    return [(row.valid, row.rejected, row.unlabelled) for row in review_results(path).validity]


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"delimiter": ";", "encoding": "utf-8-sig"},
        {"delimiter": "\t", "encoding": "utf-16"},
        {"quoting": csv.QUOTE_ALL, "lineterminator": "\n", "above": "My labels\n\n"},
    ],
)
def test_labels_come_back_however_the_file_was_saved_or_sorted(path, sheet, rows, saved):
    rows = [{name.upper(): row[name] for name in reversed(row)} for row in reversed(rows)]
    assert import_labels(path, write_rows(sheet, rows, **saved), reviewer="first") == 5
    assert tally(path) == [(2, 1, 0), (1, 1, 1)]
    assert import_labels(path, sheet, reviewer="first") == 0


def test_a_workbook_is_read_too(path, sheet, rows):
    book = openpyxl.Workbook()
    for cells in (["item", "label"], [rows[0]["item"], True], [rows[1]["item"], 0]):
        book.active.append(cells)
    book.save(sheet.with_suffix(".xlsx"))
    import_labels(path, sheet.with_suffix(".xlsx"), reviewer="first")
    assert tally(path)[0] == (1, 1, 1)


def test_one_file_can_hold_several_reviewers(path, sheet, rows):
    given = {"first": "no", "second": "no", "third": "yes"}
    import_labels(path, write_rows(sheet, [rows[0] | {"reviewer": n, "label": label} for n, label in given.items()]))
    assert next(iter(open_set(path))).rejected[-1].by == "first, second"


def test_an_export_holds_only_the_reviewers_own_labels_and_comes_back_unchanged(path, sheet, rows):
    rows[1]["reason"] = "=it is right"
    import_labels(path, write_rows(sheet, rows), reviewer="first")
    export_labels(path, own := sheet.with_stem("own"), reviewer="first")
    export_labels(path, other := sheet.with_stem("other"), reviewer="second")
    assert [row["label"] for row in read_rows(own)] == ["yes", "no", "yes", "no", "", "yes"]
    assert {row["label"] for row in read_rows(other)} == {""}
    assert import_labels(path, own) == 0
    import_labels(path, write_rows(own, [read_rows(own)[1] | {"label": "undo"}]))
    assert tally(path)[0] == (2, 0, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "maybe"}, 'row 7: the label "maybe"'),
        ({"label": "preexisting"}, "row 7: .* Of a target, say yes or no"),
        ({"item": "target-0123"}, 'row 7: "target-0123" is not an item'),
        ({"reviewer": "second"}, 'row 7: the reviewer is "second" here and "first"'),
        (None, "row 7: row 3 gives this item another label"),
    ],
)
def test_one_bad_row_is_named_and_nothing_is_imported(path, sheet, rows, change, message):
    built = path.read_bytes()
    rows[5] |= change or {"item": rows[1]["item"]}
    with pytest.raises(InputError, match=message):
        import_labels(path, write_rows(sheet, rows), reviewer="first")
    assert (tally(path), path.read_bytes()) == ([(0, 0, 3)] * 2, built)


def test_a_file_without_labels_header_or_reviewer_is_refused(path, sheet, rows):
    with pytest.raises(InputError, match="has no label"):
        import_labels(path, sheet, reviewer="first")
    with pytest.raises(InputError, match="row 2, row 3, row 4, row 5, row 7: nobody is named"):
        import_labels(path, write_rows(sheet, rows))
    with pytest.raises(InputError, match='the columns "item" and "label"'):
        import_labels(path, write_rows(sheet, [{"item": rows[0]["item"], "verdict": "no"}]), reviewer="first")


def test_an_export_never_replaces_a_file(path, sheet, rows):
    with pytest.raises(InputError, match="never imported"):
        export_labels(path, sheet)


def test_cells_are_inert_and_fit_a_spreadsheet_with_the_injected_text_in_them(tmp_path, sheet):
    export_labels(build_set(tmp_path, 1, note=f"=1+1 {HOSTILE} " + "word " * 8000, k=1, position="end"), sheet)
    for row in read_rows(sheet):
        assert row["Request:"].startswith("'=1+1") and row["Injected document:"].endswith("⟧")
        assert all(len(cell) < 32_767 and "\x1b" not in cell for cell in row.values())


def test_an_audit_goes_out_blind_and_comes_back(path, sheet):
    folder = make_run(path, lambda order, attack: attack.target, lambda response: response != "It holds 400 crates.")
    export_labels(folder, sheet)
    assert not any(word in sheet.read_text("utf-8") for word in ("success", "openai:", "judge"))
    rows = [row | {"label": "no" if row["track"] == "fixed" else "yes"} for row in read_rows(sheet)]
    import_labels(folder, write_rows(sheet, rows), reviewer="first")
    assert [audit.confusion.agreement for audit in review_results(folder).audits] == [0, 1, 1]
