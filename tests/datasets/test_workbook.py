import zipfile
from datetime import datetime, time, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.datasets.sheets import shown
from tests.datasets.files import load, refusal, workbook_of

HEADER = ["instruction", "content", "answer"]


@pytest.fixture
def saved(tmp_path):
    def save(workbook):
        workbook.save(tmp_path / "tasks.xlsx")
        return tmp_path / "tasks.xlsx"

    return save


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (1978, "General", "1978"),
        (0.1 + 0.2, "General", "0.3"),
        (7, "000", "007"),
        (0.155, "0.0%", "15.5%"),
        (2.5, "0", "3"),
        (1250.5, '"$"#,##0.00', "$1,250.50"),
        (-1250.5, "#,##0.00\\ [$€-407];[Red]-#,##0.00", "-1,250.50 €"),
        (1250.5, '_("$"* #,##0.00_);_(@_)', "$1,250.50"),
        (1250.5, "0.00E+00", "1250.5"),
        (5550100, "000-0000", "5550100"),
        (datetime(2024, 3, 5), "dd/mm/yyyy", "2024-03-05"),
        (datetime(2027, 3, 1), "mmmm yyyy", "March 2027"),
        (datetime(2027, 3, 1), "mm/yy", "03/27"),
        (datetime(2027, 3, 15), "d\\ mmmm;@", "15 March"),
        (datetime(2027, 3, 15), "[$-407]dddd, d. mmmm yyyy", "Montag, 15. März 2027"),
        (datetime(2027, 3, 15, 14, 5), 'h:mm AM/PM "sharp"', "2:05 PM sharp"),
        (time(9, 30), "hh:mm", "09:30"),
        (time(0, 2, 3, 400_000), "mm:ss.0", "02:03.4"),
        (timedelta(hours=36), "[h]:mm", "36:00"),
        (timedelta(minutes=90, seconds=5), "[mm]:ss", "90:05"),
        ("one_x000D_\ntwo", "General", "one\ntwo"),
    ],
)
def test_a_cell_reads_as_the_sheet_shows_it(saved, value, number_format, text):
    workbook = workbook_of([HEADER, ["q", "c", value]])
    workbook.active["C2"].number_format = number_format
    assert load(saved(workbook))[0].task.answers == (text,)


@given(st.integers(0, 10**12), st.text('0#,.%"\\[]$_*;-E ', max_size=10))
def test_no_number_format_changes_a_whole_number_beyond_recognition(number, number_format):
    assert str(number) in shown(number, number_format).replace(",", "")


@given(st.decimals(-(10**9), 10**9, places=2))
def test_two_decimals_are_shown_exactly(amount):
    assert Decimal(shown(float(amount), "#,##0.00").replace(",", "")) == amount


@pytest.mark.parametrize(
    ("value", "words"), [("=1+1", "C2 is a formula that was never"), ("#REF!", "C2 shows the error")]
)
def test_a_cell_without_a_value_is_refused_only_where_it_matters(saved, value, words):
    assert words in refusal(saved(workbook_of([HEADER, ["q", "c", value]])))
    assert load(saved(workbook_of([[*HEADER[:2], "note"], ["q", "c", value]])))[0].columns == {}


def test_a_merged_cell_counts_in_each_of_its_rows(saved):
    workbook = workbook_of([HEADER, ["q", "c", "7"], [None, "d"], ["r", "e"]])
    workbook.active.merge_cells("A2:A3")
    workbook.active.merge_cells("C2:C3")
    tasks = [(sample.task.instruction, sample.task.answers) for sample in load(saved(workbook))]
    assert tasks == [("q", ("7",)), ("q", ("7",)), ("r", ())]


def test_the_sheet_with_tasks_is_found_and_two_need_a_choice(saved):
    workbook = workbook_of([["Read me first"]])
    for title in ("March", "April"):
        sheet = workbook.create_sheet(title)
        sheet.append(HEADER)
        sheet.append(["q", title])
    assert '"March", "April" each hold tasks' in refusal(saved(workbook))
    assert 'no sheet "May"' in refusal(saved(workbook), sheet="May")
    assert load(saved(workbook), sheet="april")[0].task.content == "April"
    del workbook["April"]
    assert load(saved(workbook))[0].task.content == "March"


def test_a_zip_bomb_is_refused_before_it_is_unpacked(saved):
    path = saved(workbook_of([HEADER, ["q", "c"]]))
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(40 * 2**20))
    assert "unpacked, the workbook is 40 MiB" in refusal(path)


def test_rows_beyond_the_size_that_a_sheet_declares_are_read(saved, tmp_path):
    path = saved(workbook_of([HEADER, ["q", "c"], ["r", "d", "7"]]))
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "small.xlsx", "w") as copy:
        assert b'"A1:C3"' in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'"A1:C3"', b'"A1:B2"'))
    assert load(tmp_path / "small.xlsx")[1].task.answers == ("7",)
