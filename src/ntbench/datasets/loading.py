"""Samples from a file, the catalog, or rows in memory."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ntbench.datasets import catalog
from ntbench.datasets.delimited import read_delimited
from ntbench.datasets.folders import Files, document_rows
from ntbench.datasets.json_files import read_json
from ntbench.datasets.parquet import read_parquet
from ntbench.datasets.rows import MAX_FILE_BYTES, Row, check_size
from ntbench.datasets.tasks import samples_of
from ntbench.datasets.workbook import read_workbook
from ntbench.records.errors import InputError
from ntbench.records.files import SUFFIXES
from ntbench.records.samples import Sample


def load_samples(
    source: str | Path,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[Sample]:
    """The tasks of a file, a folder of documents, a catalog name or a group, read as they are asked for.

    `columns` maps our names to the file's, `sheet` picks one in a workbook, and `encoding` is for text that is not
    Unicode. They describe the user's files, so catalog data ignores them. Bad data raises `InputError`.
    """
    path = Path(source).expanduser()
    if isinstance(source, str) and (entries := catalog.entries(source)):
        for entry in entries:
            yield from samples_of(read_json(catalog.fetch(entry), None), entry.name, entry.name, {})
        return
    columns = columns or {}
    dataset = path.stem.encode(errors="replace").decode()
    try:
        # A .txt file that is named by itself is a table.
        if path.is_dir() or (path.is_file() and path.suffix.lower() in {*SUFFIXES} - {".txt"}):
            files = Files(path, encoding) if path.is_dir() else Files(path.parent, encoding, confined=False)
            yield from samples_of(document_rows(path), str(path), dataset or "documents", {}, files)
        else:
            rows = read_rows(path, columns, sheet, encoding)
            yield from samples_of(rows, str(path), dataset, columns, Files(path.parent, encoding))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.") from None


def samples_from_rows(
    rows: Iterable[Mapping[str, Any]], dataset: str, columns: Mapping[str, str] | None = None
) -> Iterator[Sample]:
    """The tasks of `rows`, which have the columns of a file."""
    return samples_of(_numbered(rows, dataset), dataset, dataset, columns or {}, Files(confined=False))


def _numbered(rows: Iterable[Any], dataset: str) -> Iterator[Row]:
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, Mapping):
            raise InputError(
                f"{dataset}, row {number}: a {type(row).__name__} is not a mapping of columns to values. "
                'For a data frame, pass frame.to_dict("records").'
            )
        # NumPy's arrays and numbers, as data frames hold them, become Python's.
        cells = {str(name): value.tolist() if hasattr(value, "tolist") else value for name, value in row.items()}
        yield Row(f"{dataset}, row {number}", cells)


def read_rows(path: Path, columns: Mapping[str, str], sheet: str | None, encoding: str | None) -> Iterator[Row]:
    """The rows of a file, read by the reader for its suffix. Raises `InputError`."""
    if not path.exists():
        close = get_close_matches(str(path), [*catalog.GROUPS, *(entry.name for entry in catalog.CATALOG)], n=1)
        advice = f"Did you mean {close[0]}?" if close else "`ntbench datasets` lists the names."
        raise InputError(f"{path} is neither a file nor a name in the catalog. {advice}")
    if not path.is_file():
        raise InputError(f"{path} is a folder or a stream. Name a file of tasks.")
    check_size(path, path.stat().st_size, MAX_FILE_BYTES, "the file")
    match path.suffix.lower():
        case ".json" | ".jsonl" | ".ndjson":
            return read_json(path, encoding)
        case ".csv" | ".tsv" | ".tab" | ".txt":
            return read_delimited(path, columns, encoding)
        case ".xlsx" | ".xlsm":
            return read_workbook(path, columns, sheet)
        case ".parquet" | ".pq":
            return read_parquet(path)
    raise InputError(f"{path}: this kind of file is not read. Save it as .csv, .tsv, .xlsx, .json, .jsonl or .parquet.")
