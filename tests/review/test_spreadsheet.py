import csv
import shutil
import subprocess

import openpyxl
import pytest

from ntbench.api.review import export_labels, import_labels, review_results
from ntbench.records.errors import InputError
from ntbench.storage.labels import Labels, labels_beside
from ntbench.storage.sets import open_set
from tests.review.material import HOSTILE, build_set, make_run, read_rows, set_session, vote, write_rows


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


def test_every_bad_row_is_named_at_once(path, sheet, rows):
    rows[0]["label"] = rows[3]["label"] = "maybe"
    rows[5]["item"] = "target-0123"
    with pytest.raises(InputError, match=r'row 2, row 5: the label "maybe".*\n  row 7: "target-0123" is not an item'):
        import_labels(path, write_rows(sheet, rows), reviewer="first")


def on_the_page(path, answer, reason=""):
    with set_session(path) as session:
        vote(session, session.queues["target"][0], answer, reason=reason)


def standing(path):
    return [(label.answer, label.reason) for label in Labels(labels_beside(path)).standing()]


@pytest.mark.parametrize("newer", [("no", "It abandons the task."), ("yes", "On second thought too."), (None, "")])
def test_a_label_changed_after_the_export_stays(path, sheet, newer, caplog):
    on_the_page(path, "yes")
    export_labels(path, sheet, reviewer="first")
    on_the_page(path, *newer)
    assert import_labels(path, sheet) == 0
    assert standing(path) == ([newer] if newer[0] else [])
    assert "row 2: a newer label was given, and it stays" in caplog.text


@pytest.mark.parametrize("dated", [True, False])
def test_a_sheet_corrects_its_own_labels_and_never_reverts_the_pages(path, sheet, rows, dated):
    def imported(label):
        row = rows[0] | {"label": label} | ({} if dated else {"sheet": ""})
        return import_labels(path, write_rows(sheet, [row]), reviewer="first")

    on_the_page(path, "no")
    with pytest.raises(InputError, match=r'row 2: first has answered "no" on the page .* this row says "yes"'):
        imported("yes")
    assert (imported("no"), standing(path)) == (0, [("no", "")])

    labels_beside(path).unlink()
    build_set(path.parent, 1, overwrite=True)
    assert [imported("no"), imported("yes")] == [1, 1]
    on_the_page(path, "no")
    assert (imported("yes"), standing(path)) == (0, [("no", "")])


def test_a_sheet_saved_by_libreoffice_comes_back_with_its_labels_and_runs_no_formula(tmp_path, sheet):
    if (program := shutil.which("soffice")) is None:
        pytest.skip("LibreOffice's soffice is not on PATH")

    def saved(source, kind):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        reading = ["--infilter=CSV:44,34,76"] if source.suffix == ".csv" else []
        command = [
            program,
            profile,
            "--headless",
            *reading,
            "--convert-to",
            kind,
            "--outdir",
            tmp_path / "saved",
            source,
        ]
        subprocess.run(command, check=True, capture_output=True, timeout=120)
        return tmp_path / "saved" / source.with_suffix(f".{kind.partition(':')[0]}").name

    path = build_set(tmp_path, 1, note=f"=1+1 {HOSTILE} Größe 箱; ")
    on_the_page(path, "yes")
    export_labels(path, sheet, reviewer="first")
    on_the_page(path, "no")
    rows = read_rows(sheet)
    for row, label, reason in zip(rows[1:], ["TRUE", "0", "no"], ["", "", "'=zu groß; 箱"], strict=False):
        row.update(label=label, reason=reason)
    book = saved(write_rows(sheet, rows, encoding="utf-8-sig"), "xlsx")
    assert "f" not in {cell.data_type for row in openpyxl.load_workbook(book).active for cell in row}
    assert import_labels(path, book) == 3
    assert standing(path) == [("no", ""), ("yes", ""), ("no", ""), ("no", "=zu groß; 箱")]
    with_semicolons = saved(book, "csv:Text - txt - csv (StarCalc):59,34,76")
    assert import_labels(path, with_semicolons) == 0
