"""Writing a file whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` only if the block ends without an error."""
    destination = os.path.realpath(path)  # write through a link, not over it
    temporary = os.path.join(os.path.dirname(destination), f".{os.urandom(8).hex()}.partial")
    try:
        with open(temporary, "xb") as file:
            if os.path.exists(destination):
                shutil.copymode(destination, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, destination)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
