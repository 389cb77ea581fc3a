"""What the ranks import, in memory that they share with the server. A kill loses none of it."""

from __future__ import annotations

import _thread
import marshal
import mmap
import os
import sys
import weakref
from contextlib import suppress
from typing import Any

from .origins import HOOKS_FOLDER, is_installed, origin_of

PAGES = 16  # a node's further ranks are not followed
PAGE_BYTES = 4 << 20
LENGTH_BYTES = 4


class Lesson:
    """An installed module that a rank imported."""

    def __init__(self, origin: str, has_ended: bool = False) -> None:
        self.origin = origin
        self.has_ended = has_ended  # an import that goes on may be the program itself
        # The variables that a rank had changed by then, with a hash of each value.
        self.changes: set[tuple[bytes, int]] = set()


def hash_of_variable(name: bytes) -> int:
    return hash(os.environb._data.get(name, 0))  # type: ignore[attr-defined]


class Journal:
    """Each page starts with the length of its records, and has one writer at a time."""

    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, PAGES * PAGE_BYTES)
        self.words = memoryview(self.memory).cast("I")
        self.bytes_read = [0] * PAGES
        self.changes: list[dict[bytes, int]] = [{} for _ in range(PAGES)]

    def length_of(self, page: int) -> int:
        return self.words[page * PAGE_BYTES // LENGTH_BYTES]

    def size(self) -> int:
        return sum(map(self.length_of, range(PAGES)))

    def append(self, page: int, record: tuple[Any, ...]) -> None:
        data = marshal.dumps(record)
        data = len(data).to_bytes(LENGTH_BYTES, "little") + data
        length = self.length_of(page)
        if LENGTH_BYTES + length + len(data) <= PAGE_BYTES:
            start = page * PAGE_BYTES + LENGTH_BYTES + length
            self.memory[start : start + len(data)] = data
            self.words[page * PAGE_BYTES // LENGTH_BYTES] = length + len(data)

    def read_into(self, lessons: dict[str, Lesson]) -> None:
        for page, changes in enumerate(self.changes):
            first = page * PAGE_BYTES + LENGTH_BYTES
            while self.bytes_read[page] < self.length_of(page):
                start = first + self.bytes_read[page] + LENGTH_BYTES
                size = int.from_bytes(self.memory[start - LENGTH_BYTES : start], "little")
                self.bytes_read[page] += LENGTH_BYTES + size
                name, origin, changed = marshal.loads(self.memory[start : start + size])
                changes.update(changed)
                if origin is not None:
                    lessons.setdefault(name, Lesson(origin)).changes.update(changes.items())
                elif name in lessons:
                    lessons[name].has_ended = True


class ImportRecorder:
    """The first entry of a rank's sys.meta_path. It finds what the others would."""

    def __init__(self, journal: Journal, page: int) -> None:
        self.journal, self.page = journal, page
        self.process = os.getpid()
        self.writing = _thread.allocate_lock()
        self.variables: dict[bytes, bytes] = os.environb._data  # type: ignore[attr-defined]
        self.last_variables = dict(self.variables)
        self.unfinished: dict[str, object] = {}

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        # importlib.util.find_spec calls this too, only to ask what there is.
        importer = sys._getframe(1).f_back
        if importer is None or importer.f_code.co_name != "_find_and_load_unlocked":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if not hasattr(finder, "find_spec"):
                return None
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                with suppress(Exception):
                    self.note_start(str(name), origin_of(spec))
                return spec
        return None

    def note_start(self, name: str, origin: str) -> None:
        if not is_installed(origin) or origin.startswith(HOOKS_FOLDER):
            return
        changed = {}
        if self.variables != self.last_variables:
            now = dict(self.variables)
            changed = {k: hash_of_variable(k) for k, _ in now.items() ^ self.last_variables.items()}
            self.last_variables = now
        self.write(name, origin, changed)
        # The module's lock is freed as its import ends. Wrapping the loader would add a frame.
        lock = sys.modules["_frozen_importlib"]._module_locks[name]()
        self.unfinished[name] = weakref.ref(lock, lambda _: self.note_end(name))

    def note_end(self, name: str) -> None:
        self.unfinished.pop(name, None)
        if name in sys.modules:
            self.write(name, None, {})

    def write(self, *record: object) -> None:
        """It never waits, since it may be called from inside itself."""
        if os.getpid() == self.process and self.writing.acquire(False):
            try:
                self.journal.append(self.page, record)
            finally:
                self.writing.release()
