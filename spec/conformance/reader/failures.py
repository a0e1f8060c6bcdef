"""The errors of the protocol, and how a broken requirement comes to name its file."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager


class Failure(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def require(condition: object, problem: str) -> None:
    """For use within `blaming`."""
    if not condition:
        raise ValueError(problem)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Reports a file as damaged if it is missing, cannot be parsed or breaks a requirement (LAKE-4)."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise Failure("damaged", f"{name}: {error}") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError, struct.error) as error:
        raise Failure("damaged", f"{name}: malformed ({error!r})") from error
