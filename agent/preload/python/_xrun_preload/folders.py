"""The temporary folders that imports have made, which a node's ranks then share."""

from __future__ import annotations

import fcntl
import os
import stat
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .channel import write_all
from .hazards import mappings, open_files

MOST_FOLDER_BYTES = 16 << 20
# Bytes of a lock file. A rank holds the first alone as it starts or exits, and shares the second.
DOOR, PRESENCE = 0, 1


def temporary_folders() -> list[Any]:
    """The TemporaryDirectory objects that would remove their folders as Python exits."""
    kind = getattr(sys.modules.get("tempfile"), "TemporaryDirectory", ())
    owners = [(each.peek() or [None])[0] for each in list(weakref.finalize._registry)]  # type: ignore[attr-defined]
    return [each for each in owners if isinstance(each, kind) and os.path.isdir(each.name)]


def paths_in(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        yield from (os.path.join(parent, name) for name in folders + files)


class TemporaryFolders:
    """Those of the imports. They are on disk only while a rank of the node runs.

    The server ends by SIGKILL and can remove nothing. So it keeps their contents in memory, the
    first rank to start writes them back, and the last one to exit removes them.
    """

    def __init__(self) -> None:
        self.contents: dict[str, list[tuple[str, int, bytes]]] = {}  # paths, modes and data
        self.lock = -1

    @staticmethod
    def find_hazard() -> str | None:
        for folder in temporary_folders():
            in_use = [*open_files().values(), os.getcwd(), *(row[5] for row in mappings())]
            if any(f"{path}/".startswith(f"{os.path.realpath(folder.name)}/") for path in in_use):
                return f"kept using the temporary folder {folder.name}"
            if sum(os.lstat(path).st_size for path in paths_in(folder.name)) > MOST_FOLDER_BYTES:
                return (
                    f"put over {MOST_FOLDER_BYTES >> 20} MiB in the temporary folder {folder.name}"
                )
        return None

    def take_from_disk(self) -> None:
        for folder in temporary_folders():
            entries = self.contents[folder.name] = []
            for path in paths_in(folder.name):
                mode = os.lstat(path).st_mode
                data = os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else b""
                if stat.S_ISREG(mode):
                    with open(path, "rb") as file:
                        data = file.read()
                entries.append((os.path.relpath(path, folder.name), mode, data))
            if self.lock < 0:
                with sys.modules["tempfile"].TemporaryFile(dir=folder.name + "/..") as file:
                    self.lock = os.dup(file.fileno())
            folder.cleanup()
            folder._rmtree = lambda *_, **__: None  # an import may have given `cleanup` to atexit

    def claim(self) -> None:
        """In a rank, after unshare_files, which would drop the lock."""
        if not self.contents:
            return
        fcntl.lockf(self.lock, fcntl.LOCK_EX, 1, DOOR)
        fcntl.lockf(self.lock, fcntl.LOCK_SH, 1, PRESENCE)
        weakref.finalize(self, self.release)  # it runs when the folders' own would have
        for folder in self.contents:
            if not os.path.lexists(folder):
                self.restore(folder)
            if os.lstat(folder).st_uid != os.geteuid():
                raise PermissionError(f"another user has taken the temporary folder {folder}")
        fcntl.lockf(self.lock, fcntl.LOCK_UN, 1, DOOR)

    def restore(self, folder: str) -> None:
        os.mkdir(folder, 0o700)
        for name, mode, data in self.contents[folder]:
            path = os.path.join(folder, name)
            if stat.S_ISDIR(mode):
                os.mkdir(path)
            elif stat.S_ISLNK(mode):
                os.symlink(data, path)
            else:
                file = os.open(path, os.O_WRONLY | os.O_CREAT, stat.S_IMODE(mode))
                write_all(file, data)
                os.close(file)

    def release(self) -> None:
        with suppress(OSError):
            fcntl.lockf(self.lock, fcntl.LOCK_EX, 1, DOOR)
            with suppress(OSError):  # another rank runs on
                fcntl.lockf(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, PRESENCE)
                for folder in self.contents:
                    sys.modules["shutil"].rmtree(folder, ignore_errors=True)
            fcntl.lockf(self.lock, fcntl.LOCK_UN)
