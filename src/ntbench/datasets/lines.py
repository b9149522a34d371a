"""The lines of a text file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from ntbench.datasets.rows import MAX_TASK_CHARACTERS
from ntbench.records.errors import InputError

_UNREADABLE = re.compile("[\udc80-\udcff]")


def read_lines(path: Path, encoding: str | None, longest: int = 6 * MAX_TASK_CHARACTERS) -> Iterator[str]:
    """The lines of a file in `encoding`, or else in any Unicode form. A code page is never guessed."""
    with path.open("rb") as raw:
        encoding = encoding or json.detect_encoding(raw.read(4))
    number = 0
    try:
        with path.open(encoding=encoding, errors="surrogateescape") as file:
            while line := file.readline(longest + 1):
                number += 1
                if len(line) > longest:
                    raise InputError(f"{path}, line {number}: longer than {longest:,} characters. Shorten it.")
                if not line.isascii() and _UNREADABLE.search(line):
                    raise _not_text(path, f"line {number}", encoding)
                # Files joined end to end keep a byte-order mark each.
                yield line.lstrip("\ufeff")
    except UnicodeError:
        raise _not_text(path, f"after line {number}", encoding) from None
    except LookupError:
        raise InputError(f'--encoding: "{encoding}" is not a known encoding. An example is windows-1252.') from None


def _not_text(path: Path, place: str, encoding: str) -> InputError:
    return InputError(
        f"{path}, {place}: this is not {encoding.removesuffix('-sig').upper()} text. Save the file as UTF-8 "
        '("CSV UTF-8" in Excel), or name its encoding, such as --encoding windows-1252.'
    )
