"""The bar that a long call shows in a terminal or a notebook."""

import os
import sys
from contextlib import suppress
from typing import Any

_WIDTH = 30
_is_wanted = os.environ.get("LAKEBED_PROGRESS") != "0"


def show_progress(is_wanted: bool) -> None:
    """Turns the progress bar on or off. It is on unless the variable `LAKEBED_PROGRESS` is 0."""
    global _is_wanted
    _is_wanted = is_wanted


def _notebook() -> Any:
    """IPython's module for output, if this is the kernel of a notebook."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return sys.modules.get("IPython.display") if hasattr(shell, "kernel") else None


class Bar:
    """One call's bar. It writes nothing unless somebody is watching."""

    def __init__(self) -> None:
        self._notebook = _notebook() if _is_wanted else None
        self._is_terminal = _is_wanted and sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()
        self._handle: Any = None
        self._text = ""

    def update(self, done: int, expected: int) -> None:
        filled = _WIDTH * done // max(expected, 1)
        bar = f"[{'#' * filled:<{_WIDTH}}] {100 * done // max(expected, 1)}%"
        self._show(bar if done < expected else f"{done:,} rows read")

    def close(self) -> None:
        self._show("")

    def _show(self, text: str) -> None:
        if text == self._text:
            return
        if self._handle is not None:
            self._handle.update({"text/plain": text}, raw=True)
        elif self._notebook is not None:
            self._handle = self._notebook.display({"text/plain": text}, raw=True, display_id=True)
        elif self._is_terminal:
            # A terminal that has gone is no reason to stop the work.
            with suppress(OSError):
                print(f"\r{text:<{len(self._text)}}\r", end="", file=sys.stderr, flush=True)
        self._text = text
