"""Shows on a terminal what a long run is doing."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 1.5


class _LatestStep(logging.Handler):
    step = "starting"

    def emit(self, record: logging.LogRecord) -> None:
        self.step = record.getMessage()


@contextmanager
def showing_progress() -> Iterator[None]:
    """One line with the step that the package last logged. A short run, or one into a pipe, shows nothing."""
    if not sys.stderr.isatty():
        yield
        return
    logger, latest = logging.getLogger("eqsat_opt"), _LatestStep()
    with ExitStack() as stack:
        logger.setLevel(logging.DEBUG)
        logger.addHandler(latest)
        stack.callback(logger.removeHandler, latest)
        timer = threading.Timer(_QUIET_SECONDS, lambda: stack.enter_context(_spinner(latest)))
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


@contextmanager
def _spinner(latest: _LatestStep) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")

    def line() -> Spinner:
        spinner.update(text=Text(latest.step))
        return spinner

    with Live(console=Console(stderr=True), transient=True, redirect_stdout=False, get_renderable=line):
        yield
