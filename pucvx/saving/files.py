"""Writing a file so that it is either whole or as it was."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a draft that then takes the place of `path`, or of the file that it links to."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        _check_target(target)
        with open(draft, "xb") as file:
            if target.exists():  # before any content, which may be private
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise type(error)(error.errno, f"Cannot save: {error.strerror}", os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _check_target(target: Path) -> None:
    """Refuse what a rename would overwrite, though a write could not."""
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist")
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "it is a folder; name a file in it")
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "it is no regular file")
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "the file is read-only; unlock it or name another")
