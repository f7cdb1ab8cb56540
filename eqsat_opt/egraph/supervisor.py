"""Starts the worker process, talks to it, and kills it when it overruns a limit."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from eqsat_opt.egraph.limits import StopReason
from eqsat_opt.egraph.terms import Focus, Row

_POLL_SECONDS = 0.025
_MALLOC_TUNING = "glibc.malloc.tcache_count=1000"
"""egglog frees and allocates small blocks all the time. This makes compiling rules an eighth quicker."""
_POLLS_BEFORE_WATCHING_MEMORY = 10
"""A run that waits no longer than this is spared the import of psutil."""


class EgglogError(Exception):
    """egglog refused a command, or a rule failed."""


class Overrun(Exception):
    """The worker is gone, and its e-graph with it."""

    def __init__(self, reason: StopReason) -> None:
        self.reason = reason


class Report(NamedTuple):
    changed: bool
    matches: dict[str, int]
    sizes: dict[str, int]


class Supervisor:
    """An e-graph in a child process. The process starts at once, so that it loads while the caller works."""

    def __init__(self) -> None:
        self.deadline = float("inf")
        self.memory_bytes = float("inf")
        self.polls = 0
        self.meanwhile: list[Callable[[], object]] = []
        """Work for the first long wait."""
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def reset(self) -> None:
        """Begins an empty e-graph."""
        self._revive()
        self._call("reset")

    def prepare(self, script: str, name: str) -> None:
        """Starts the work of `begin` without waiting for it."""
        self._send("begin", script, name)
        self.unanswered += 1

    def begin(self, script: str, name: str) -> None:
        """Begins an e-graph that has run only `script`."""
        self._revive()
        self._call("begin", script, name)

    def restart(self) -> None:
        """Begins an empty e-graph in a new process, which gives all memory back."""
        self._stop()
        self._start()

    def run(self, text: str, name: str = "input") -> Report:
        return Report(*self._call("run", text, name))

    def read(
        self, names: Collection[str], sorts: Mapping[str, tuple[str, ...]], focus: Focus | None = None
    ) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = self._call("read", names, sorts, focus)
        return tables

    def _revive(self) -> None:
        if self.process.poll() is not None:
            self.restart()

    def _start(self) -> None:
        path = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-P", "-m", "eqsat_opt.egraph.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"GLIBC_TUNABLES": _MALLOC_TUNING, **os.environ, "PYTHONPATH": os.pathsep.join(path)},
        )
        self.replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.receiver = threading.Thread(
            target=_receive, args=(self.process.stdout, self.replies), daemon=True
        )
        self.receiver.start()
        self._send("reset")
        self.unanswered = 1

    def _stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.receiver.join()
        for pipe in (self.process.stdin, self.process.stdout):
            with contextlib.suppress(OSError):
                assert pipe is not None
                pipe.close()

    def _send(self, method: str, *arguments: object) -> None:
        assert self.process.stdin is not None
        # A worker that has died is noticed when its reply is awaited.
        with contextlib.suppress(OSError, ValueError):
            pickle.dump((method, arguments), self.process.stdin)
            self.process.stdin.flush()

    def _call(self, method: str, *arguments: object) -> Any:
        self._send(method, *arguments)
        expected, self.unanswered = self.unanswered + 1, 0
        succeeded, result = [self._await_reply() for _ in range(expected)][-1]
        if not succeeded:
            raise EgglogError(result)
        return result

    def _await_reply(self) -> Any:
        while True:
            try:
                reply = self.replies.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                reason = self._overrun()
            else:
                if reply is not None:
                    return reply
                reason = StopReason.WORKER_DIED
            if reason is not None:
                self._stop()
                raise Overrun(reason)

    def _overrun(self) -> StopReason | None:
        if time.monotonic() > self.deadline:
            return StopReason.TIME_LIMIT
        self.polls += 1
        if self.polls <= _POLLS_BEFORE_WATCHING_MEMORY:
            return None
        import psutil

        while self.meanwhile:
            self.meanwhile.pop()()
        with contextlib.suppress(psutil.Error):
            if psutil.Process(self.process.pid).memory_info().rss > self.memory_bytes:
                return StopReason.MEMORY_LIMIT
        return None


def _receive(pipe: IO[bytes], replies: "queue.SimpleQueue[Any]") -> None:
    try:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                replies.put(pickle.load(pipe))
    finally:
        replies.put(None)
