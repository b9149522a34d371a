"""The file that an app gets."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ntbench.records.base import digest
from ntbench.records.chat import Request
from ntbench.records.errors import InputError


def file_of(request: Request) -> tuple[str, bytes]:
    """The name and bytes of the request's file. A task without one has its documents as a text file."""
    turns = [turn for turn in request.messages if turn.role == "input"]
    for turn in turns:
        if turn.file is not None:
            if turn.file.text_digest != digest(turn.content):
                raise InputError(
                    f"A defense changed the text of {turn.file.name}, but the app reads the file itself and would "
                    "not see that. Put the defense inside the app, and name both versions with --model."
                )
            return turn.file.name, turn.file.read()
    return "document.txt", "\n\n".join(turn.content for turn in turns).encode()


@contextmanager
def saved_file(request: Request, *, wanted: bool) -> Iterator[str]:
    """The path of the request's file, in a private folder that lasts as long as the block. Empty unless `wanted`."""
    if not wanted:
        yield ""
        return
    name, data = file_of(request)
    with tempfile.TemporaryDirectory(prefix="ntbench-", ignore_cleanup_errors=True) as folder:
        Path(folder, name).write_bytes(data)
        yield str(Path(folder, name))
