"""Keeps on disk what takes long to work out at each start. Without the folder, a run is only slower."""

import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import source_hash
from pathlib import Path
from typing import Any

from eqsat_opt.files import replace_file

_MOST_ENTRIES = 64
_MOST_IN_MEMORY = 8

_in_memory: dict[str, Any] = {}


def cache_file(name: str) -> Path | None:
    """None if the user has no cache folder, and cannot get one."""
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "eqsat-opt")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder / name
    return None


def cached[T](inputs: Iterable[str], code: Iterable[Path], build: Callable[[], T]) -> T:
    """What `build` returns, which must follow from the inputs and the Python files in `code`."""
    parts = [text.encode(errors="surrogatepass") for text in inputs] + [path.read_bytes() for path in code]
    name = f"{source_hash(b'\0'.join(parts)).hex()}.pickle"
    value: T = _in_memory.pop(name) if name in _in_memory else _stored(cache_file(name), build)
    _in_memory[name] = value
    for oldest in list(_in_memory)[:-_MOST_IN_MEMORY]:
        _in_memory.pop(oldest, None)
    return value


def _stored[T](path: Path | None, build: Callable[[], T]) -> T:
    if path is None:
        return build()
    with suppress(Exception):  # Unpickling a damaged file can raise anything.
        stored: T = pickle.loads(path.read_bytes())
        os.utime(path)
        return stored
    value = build()
    with suppress(OSError):
        _write(path, pickle.dumps(value))
    return value


def _write(path: Path, content: bytes) -> None:
    replace_file(path, content)
    for unused in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_MOST_ENTRIES]:
        unused.unlink()
