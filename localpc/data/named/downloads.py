"""Fetching a data set's files. Only a file with the right checksum gets its name."""

import os
from dataclasses import dataclass
from pathlib import Path

from rich.progress import BarColumn, DownloadColumn, TextColumn, TimeRemainingColumn

from localpc.output import terminal

OFFLINE, MIRROR = "LOCALPC_OFFLINE", "LOCALPC_MIRROR"
PATIENCE = 30  # seconds of silence from a server


@dataclass(frozen=True)
class Download:
    site: str
    file: str  # where it goes under the data folder, and where a mirror has it
    checksum: str

    @property
    def address(self) -> str:
        mirror = os.environ.get(MIRROR)
        return f"{mirror.rstrip('/')}/{self.file}" if mirror else self.site + Path(self.file).name


def fetch(download: Download, root: Path) -> None:
    """Raises `OSError` with the cause in a few words."""
    if os.environ.get(OFFLINE, "") not in ("", "0"):
        raise OSError(f"{OFFLINE} is set")
    import pooch  # noqa: PLC0415 - slow to import
    import requests  # noqa: PLC0415

    target = root / download.file
    try:
        with _Bar(target.name) as bar:
            downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, timeout=PATIENCE)
            target.parent.mkdir(parents=True, exist_ok=True)
            place = {"fname": target.name, "path": target.parent}
            pooch.retrieve(download.address, download.checksum, downloader=downloader, **place)
        # It began as a private temporary file, and data folders are often shared.
        target.chmod(target.parent.stat().st_mode & 0o666)
    except requests.exceptions.ChunkedEncodingError:
        raise OSError("the download was cut short") from None
    except (requests.ConnectionError, requests.Timeout):
        raise OSError("the server cannot be reached, or fell silent") from None
    except requests.RequestException as error:
        raise OSError(f"the download failed: {error}") from None
    except ValueError as error:
        wrong = "does not match the known hash" in str(error)
        raise OSError("what arrived had the wrong checksum" if wrong else error) from None


class _Bar:
    """What pooch expects of a progress bar, drawn by rich."""

    def __init__(self, name: str) -> None:
        columns = TextColumn(name), BarColumn(), DownloadColumn(), TimeRemainingColumn()
        self._bar, self.total = terminal.progress_bar(*columns), 0
        self._task = self._bar.add_task("", total=None)

    def __enter__(self) -> "_Bar":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def update(self, arrived: int) -> None:
        self._bar.update(self._task, advance=arrived, total=self.total or None)

    def reset(self) -> None:
        self._bar.reset(self._task)

    def close(self) -> None: ...
