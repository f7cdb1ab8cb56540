"""Writes a file whole or not at all, since a run may be killed at any moment."""

import os
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """An old file passes on its permissions. Raises OSError."""
    draft = path.with_name(f".eqsat-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(path.stat().st_mode)
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
