"""Writing a file whole or not at all."""

import contextlib
import io
import itertools
import os
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 0.6)


@contextlib.contextmanager
def replacing(path: str | bytes | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a new file, which takes the place of the one at the path only if all goes well."""
    path = os.path.realpath(os.fsdecode(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"{path!r} is not a regular file, so nothing can be saved there.")
    temporary = os.path.join(os.path.dirname(path), f".orboost-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(OSError):
                _copy_access(os.stat(path), temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = path
        raise


class Revision:
    """A file's next content and, once that is saved, where the earlier content was kept."""

    def __init__(self) -> None:
        self.content = io.BytesIO()
        self.backup: Path | None = None


@contextlib.contextmanager
def revising(path: Path) -> Iterator[Revision]:
    """Replace a file unless it changes while the block runs, and keep it under a numbered name."""
    target = path.resolve() if path.is_symlink() else path

    def content() -> bytes | None:
        return target.read_bytes() if target.is_file() else None

    earlier = content()
    yield (revision := Revision())
    lock = target.with_name(f"{target.name}.lock")
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        raise ValueError(
            f"Another command is saving {path}, so nothing was saved. Run this one again. If no "
            f"other is running, delete {lock} first."
        ) from None
    try:
        if content() != earlier:
            raise ValueError(
                f"{path} changed while this command ran, so nothing was saved. Run it again."
            )
        with replacing(target) as file:
            file.write(revision.content.getvalue())
            file.flush()
            if earlier is not None:
                names = (target.with_name(f"{target.name}.{n}.bak") for n in itertools.count(1))
                revision.backup = next(name for name in names if not name.exists())
                with replacing(revision.backup) as copy:
                    _copy_access(target.stat(), copy.name)
                    copy.write(earlier)
    finally:
        lock.unlink()


def _copy_access(earlier: os.stat_result, path: str) -> None:
    """The owner and the group, each where that is allowed, and then the permissions."""
    if sys.platform != "win32":
        for owner, group in [(-1, earlier.st_gid), (earlier.st_uid, -1)]:
            with contextlib.suppress(OSError):
                os.chown(path, owner, group)
    os.chmod(path, stat.S_IMODE(earlier.st_mode))


def _replace(source: str, target: str) -> None:
    """Windows refuses while a reader or a virus scanner has the target open, which soon passes."""
    for pause in _RETRY_SECONDS:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    os.replace(source, target)
