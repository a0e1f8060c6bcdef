"""One exception for each thing that a caller can do about it."""


class Error(Exception):
    """The base of all. After any but `OutcomeUnknownError`, the call has committed nothing."""


class InvalidError(Error, ValueError):
    """The request or its data is wrong. Correct it."""


class NotFoundError(Error, LookupError):
    """The lake, object, version or file does not exist."""


class AlreadyExistsError(Error):
    """The name is taken."""


class DuplicateKeyError(Error):
    """A write would give two rows one primary key."""


class ConflictError(Error):
    """Another transaction got in the way. Start again."""


class ExpiredError(Error):
    """The version is no longer retained, or the write began too long ago. Start again on the newest."""


class UnsupportedError(Error):
    """This release cannot do it."""


class CorruptError(Error):
    """Stored bytes are damaged. Restore the file that the message names."""


class StorageError(Error, OSError):
    """The store failed. Mend the cause and try again."""


class OutcomeUnknownError(Error):
    """The commit may or may not have happened. Look at the history before trying again."""


class OutOfMemoryError(Error, MemoryError):
    """The work does not fit `memory_limit`. Raise it."""


class PermissionDeniedError(Error):
    """The session's user lacks a privilege, which the message names."""
