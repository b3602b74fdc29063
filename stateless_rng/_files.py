"""Writing a file whole or not at all."""

import contextlib
import errno
import io
import os
import shutil
from collections.abc import Iterator
from typing import Any, BinaryIO

WRITE_BEHIND = 4 << 20


class _EagerFile(io.FileIO):
    """Sends what is written to the disk at once, so that little is left to wait for at the end."""

    _unsent = 0

    def write(self, data: Any) -> int:
        written = super().write(data)
        self._unsent += written
        if self._unsent >= WRITE_BEHIND and hasattr(os, "posix_fadvise"):
            # Linux starts writing the pages, and keeps them since they are not yet clean.
            start = max(self.tell() - self._unsent, 0)
            with contextlib.suppress(OSError):
                os.posix_fadvise(self.fileno(), start, self._unsent, os.POSIX_FADV_DONTNEED)
            self._unsent = 0
        return written


def _require_replaceable(destination: str) -> None:
    """A rename would go through where a write is refused, and would destroy a device or a pipe."""
    if not os.path.isfile(destination):
        code = errno.EISDIR if os.path.isdir(destination) else errno.EINVAL
        raise OSError(code, "Not a regular file")
    if not os.access(destination, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


@contextlib.contextmanager
def atomic_write(path: str, *, durable: bool) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` only if the block ends without an error.

    If `durable`, it has reached the disk by then, so a power cut leaves the old file or the new.
    """
    destination = os.path.realpath(path)  # write through a link, not over it
    temporary = os.path.join(os.path.dirname(destination), f".{os.urandom(8).hex()}.partial")
    try:
        with io.BufferedWriter(_EagerFile(temporary, "x"), 1 << 16) as file:
            if os.path.exists(destination):
                _require_replaceable(destination)
                shutil.copymode(destination, temporary)
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(temporary, destination)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (temporary, None):
            raise OSError(error.errno, error.strerror, path) from None
        raise
