"""A folder with one writer, whose files are each replaced whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from neurons.paths import user_path

LOCK, UNFINISHED = ".lock", ".writing"


@contextmanager
def claimed(folder: str | Path, must_be_empty: bool = True) -> Iterator[Path]:
    """The folder, locked. If it is made here and nothing is written to it, it is removed again."""
    path = user_path(folder)
    taken = f"out: {path} already exists; name a new or empty folder"
    if path.exists() and not path.is_dir():
        raise FileExistsError(taken)
    with ExitStack() as cleanup:
        if not path.exists():
            cleanup.callback(_remove_if_empty, path)
        cleanup.enter_context(_locked(path))
        cleanup.callback((path / LOCK).unlink, missing_ok=True)
        if must_be_empty and {each.name for each in path.iterdir()} - {LOCK, UNFINISHED}:
            raise FileExistsError(f"{taken}, or carry on a run in it with --resume")
        yield path


def write_whole(file: Path, content: bytes) -> None:
    """After a kill, a power cut or a full disk, `file` holds either this or what it held."""
    draft = file.with_name(UNFINISHED)
    try:
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    except OSError as error:
        raise OSError(
            f"out: cannot write {file} ({error.strerror}). What was saved before is whole; "
            "make room, and carry on with --resume"
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def _locked(path: Path) -> IO[bytes]:
    """The system drops the lock when its process ends, however that ends."""
    import fcntl  # noqa: PLC0415 - POSIX only, and reading a run does without it

    with ExitStack() as on_failure:
        try:
            path.mkdir(parents=True, exist_ok=True)
            lock = on_failure.enter_context((path / LOCK).open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.fstat(lock.fileno()).st_nlink:  # its last holder removed it meanwhile
                raise BlockingIOError
        except BlockingIOError:
            raise FileExistsError(
                f"out: {path} is in use by another process; let that end, or name another folder"
            ) from None
        except OSError as error:
            raise OSError(
                f"out: cannot write to {path} ({error.strerror}); name another folder"
            ) from None
        on_failure.pop_all()
    return lock


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()
