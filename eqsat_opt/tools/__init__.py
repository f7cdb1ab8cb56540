"""The commands: thin layers over the pipeline."""

import gc
import signal
import sys
from importlib import import_module


def _start(command: str) -> int:
    """Imports the command only now, so that Ctrl-C leaves no traceback from the start."""
    # As an exception, a request to end still removes drafts and stops workers.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        status: int = import_module(f"{__name__}.{command}").main()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def eqsat_opt() -> int:
    """A short process that makes little garbage starts and ends sooner without the collector."""
    gc.disable()
    status = _start("opt")
    gc.freeze()
    return status


def eqsat_run() -> int:
    return _start("run")


def eqsat_check() -> int:
    return _start("check")


def eqsat_sweep() -> int:
    return _start("sweep")
