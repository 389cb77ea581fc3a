"""The fork server's life: it imports, then answers the agent and learns between its requests."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` takes milliseconds to import
import atexit
import gc
import os
import select
import site
import sys
import time
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

import _xrun_hooks
import _xrun_stacks

from . import rank
from .channel import (
    LEARNED_MODULES,
    Channel,
    RankPlan,
    Settings,
    as_line,
    content_of,
    read_plans,
    write_all,
)
from .folders import TemporaryFolders, temporary_folders
from .generators import Generators, fork
from .hazards import Hazards, process_settings
from .journal import PAGES, ImportRecorder, hash_of_variable
from .learning import TICK, TICKS_FOR_AN_IMPORT, Candidate, Curriculum
from .library import CHILD_SUBREAPER, PARENT_DEATH_SIGNAL, C, SignalShield, prctl
from .origins import (
    file_time,
    forget_own_folders,
    loaded_modules,
    origin_of,
    own_file_in,
    programs_folder,
    stamp_of,
)
from .pool import MOST_IN_ADVANCE, Pool, await_assignment, close_all
from .variables import Variables

# What the watch imports in init_process_group.
LATE_PARTS_OF_WATCH = "_xrun_watch.torch_world", "_xrun_watch.torch_sampler"
MOST_NAMED = 20


class Server:
    def __init__(self) -> None:
        self.shield = SignalShield()
        self.channel = Channel()
        self.report = self.channel.control
        self.agent = self.channel.setup.number()
        if os.getppid() != self.agent:
            self.give_up("unsafe", "the command runs Python as a child of its own")
        self.settings = Settings(self.channel.setup)
        plans = read_plans(self.channel.setup)
        self.plan = plans[0]
        self.script_arguments = len(sys.argv) - 1
        self.directory, self.cpus = os.getcwd(), os.sched_getaffinity(0)
        os.umask(self.settings.umask)
        if self.settings.has_hooks:
            _xrun_hooks.watch_imports()
        self.curriculum = Curriculum() if self.settings.learns else None
        self.candidate: Candidate | None = None
        self.ranks = [plan.rank for plan in plans]  # the present attempt's
        self.pool = Pool()
        self.has_filled_pool = False
        self.known_modules = set(sys.modules)
        self.own_files: dict[str, object] = {}  # that imports have loaded, with their stamps
        self.printed = [b"", b""]  # by imports, to stdout and stderr
        self.variables = Variables(plans, self.settings.has_hooks)
        self.generators = Generators()
        self.temporary = TemporaryFolders()
        self.begin_importing(is_learning=False)

    def run(self) -> None:
        """Returns only in a rank."""
        try:
            self.import_named()
            while not self.serve():
                pass
        except BaseException:
            sys.__excepthook__(*sys.exc_info())
            sys.stderr.flush()
            os._exit(rank.OWN_FAILURE)

    def say(self, word: str, text: str = "") -> None:
        write_all(self.report, as_line(word, text))

    def give_up(self, word: str, text: str) -> NoReturn:
        for folder in temporary_folders():
            with suppress(OSError):
                folder.cleanup()
        self.say(word, text)
        os._exit(0)

    def begin_importing(self, is_learning: bool) -> None:
        self.hazards = Hazards()
        prctl(CHILD_SUBREAPER, 1)
        self.shield.begin_importing()
        self.variables.watch(self.report, is_learning)
        self.generators.watch()

    def check_import(self, folders: list[str]) -> list[str]:
        """Gives the files of the user's own that it loaded."""
        if sys.path[: len(folders)] != folders:  # Python puts them first again in a rank
            self.give_up("unsafe", "changed the start of sys.path, which a rank would lose")
        modules = list(loaded_modules(self.known_modules))
        hazard = self.hazards.find(modules) or self.temporary.find_hazard()
        if hazard is not None:
            self.give_up("unsafe", hazard)
        generated = tuple(f"{folder.name}/" for folder in temporary_folders())
        files = filter(None, map(own_file_in, modules))
        return [file for file in files if not file.startswith(generated)]

    def end_importing(self, folders: list[str]) -> None:
        if LATE_PARTS_OF_WATCH[0] in sys.modules:
            with suppress(Exception):
                import_module(LATE_PARTS_OF_WATCH[1])
        self.variables.stop_watching()
        self.generators.stop_watching()
        prctl(CHILD_SUBREAPER, 0)
        self.shield.end_importing()
        self.temporary.take_from_disk()
        for folder in folders:
            with suppress(ValueError):
                sys.path.remove(folder)
        forget_own_folders()
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            with suppress(Exception):
                stream.flush()  # type: ignore[union-attr]
        C.fflush(None)
        self.printed = [self.printed[0] + content_of(1), self.printed[1] + content_of(2)]
        # A collection in a rank would write to every object, and so copy every page.
        gc.freeze()

    def import_named(self) -> None:
        if site.ENABLE_USER_SITE:
            site.execusercustomize()
        folders = programs_folder()
        sys.path[:0] = folders
        for name in self.settings.modules:
            self.say("importing", name)
            start = file_time()
            try:
                import_module(name)
            except BaseException as error:
                absent = error.name if isinstance(error, ModuleNotFoundError) else None
                if f"{name}.".startswith(f"{absent}."):
                    self.give_up("missing", f"{sys.executable} has no module named '{name}'")
                self.give_up("unsafe", f"raised {type(error).__name__}: {error}")
            for file in self.check_import(folders):
                self.own_files[file] = stamp_of(file, read_at=start)
        self.end_importing(folders)
        self.named_read = set(self.variables.read)
        # An attempt that waited for the imports takes them as they are, as its own ranks would.
        request = select.poll()
        request.register(self.channel.control, select.POLLIN)
        self.is_awaited = bool(request.poll(0))

    def serve(self) -> bool:
        """Deals with one event. True in a rank."""
        curriculum, candidate = self.curriculum, self.candidate
        events = select.poll()
        events.register(self.channel.control, select.POLLIN)
        if curriculum is not None:
            events.register(candidate.report if candidate else self.channel.news, select.POLLIN)
        period = TICK if candidate else curriculum.period() if curriculum else None
        ready = dict(events.poll(period and period * 1000))
        if self.channel.control in ready:
            return self.answer_request()
        if curriculum is not None and candidate is not None:
            self.follow(candidate, curriculum, has_spoken=bool(ready))
        elif curriculum is not None:
            if ready:
                curriculum.add_from_other_node(self.channel.hear())
            curriculum.tick()
            if curriculum.choose_batch():
                self.start_candidate(curriculum)
            elif curriculum.is_quiet() and not self.has_filled_pool:
                self.has_filled_pool = True
                return self.fill_pool(min(len(self.ranks), MOST_IN_ADVANCE), [])
        return False

    def fill_pool(self, count: int, unwanted: list[int]) -> bool:
        """True in a rank, which has closed the unwanted descriptors."""
        socket = self.pool.fill(count)
        if socket is not None:
            close_all(unwanted)
            self.become_rank(socket)
        return socket is not None

    def answer_request(self) -> bool:
        letter, body, streams = self.channel.receive()
        plans = read_plans(body)
        if letter == b"C":
            self.ranks = [plan.rank for plan in plans]
            self.channel.answer(*self.judge(plans))
            self.is_awaited = False
            return False
        if self.fill_pool(len(plans), streams):
            return True
        places = [(self.ranks.index(plan.rank), plan) for plan in plans]
        self.pool.assign(places, streams, self.channel)
        close_all(streams)
        self.has_filled_pool = False
        if self.curriculum is not None:
            self.curriculum.note_activity()
            self.tell_other_nodes(self.curriculum)
        return False

    def judge(self, plans: list[RankPlan]) -> tuple[str, str]:
        def command_of(plan: RankPlan) -> list[bytes]:
            return plan.argv[: len(plan.argv) - self.script_arguments]

        if any(command_of(plan) != command_of(self.plan) for plan in plans):
            return "stale", "the ranks' commands differ in more than the script's arguments"
        if self.plan.variables[b"XRUN_SIZE"] == b"1" != plans[0].variables[b"XRUN_SIZE"]:
            return "stale", "the job has grown from one rank"  # whose calls are not watched
        for file, stamp in self.own_files.items():
            if stamp_of(file) != stamp and not self.is_awaited:
                return "stale", f"{file} has changed"
        change = self.variables.find_change(plans)
        return ("stale", change) if change else ("ready", "")

    def become_rank(self, socket: int) -> None:
        self.channel.close()
        if self.candidate is not None:
            self.candidate.close()
        self.generators.reseed()
        with suppress(KeyError, AttributeError):  # before 3.13, a fork leaves the old one
            sys.modules["threading"].main_thread()._set_native_id()
        place, plan, streams = await_assignment(socket)
        rank.adopt_streams(streams)
        if os.getcwd() == self.directory:  # unless an import has left it
            os.chdir(plan.directory)
        cpus = plan.cpus or os.sched_getaffinity(self.agent)
        if cpus != self.cpus:
            os.sched_setaffinity(0, cpus)
        self.variables.adopt(plan)
        rank.adopt_command(plan, self.plan, self.script_arguments)
        if self.settings.has_hooks:
            with suppress(OSError):
                _xrun_stacks.install()
        if plan.rank == 0:
            rank.warn_of_late_variables(self.named_read, self.settings.modules)
        if self.curriculum is not None and place < PAGES:
            sys.meta_path.insert(0, ImportRecorder(self.curriculum.journal, place))
        # Python's last collection must reach the program's globals, which may be unflushed files.
        atexit.register(gc.unfreeze)
        rank.await_release(socket, self.agent)
        self.temporary.claim()
        write_all(1, self.printed[0])
        write_all(2, self.printed[1])
        self.shield.unblock()

    def tell_other_nodes(self, curriculum: Curriculum) -> None:
        if curriculum.outermost:
            self.channel.tell(LEARNED_MODULES, curriculum.for_other_nodes())

    def start_candidate(self, curriculum: Curriculum) -> None:
        """Also returns in the candidate, once that has become the server."""
        report, reporter = os.pipe()
        approval, approver = os.pipe()
        try:
            pid = fork()
        except OSError:
            pid = -1
            curriculum.refuse("")
        for unused in (report, approver) if pid == 0 else (reporter, approval):
            os.close(unused)
        if pid > 0:
            self.candidate = Candidate(pid, report, approver)
        elif pid < 0:
            Candidate(pid, report, approver).close()
        else:
            prctl(PARENT_DEATH_SIGNAL, _signal.SIGKILL)
            self.report = reporter
            self.pool.close()  # those copies lack the modules
            self.has_filled_pool = False
            self.import_learned(curriculum)
            self.take_over(approval, curriculum)

    def import_learned(self, curriculum: Curriculum) -> None:
        for stream in (1, 2):
            os.ftruncate(stream, 0)
        self.begin_importing(is_learning=True)
        folders = programs_folder()
        sys.path[:0] = folders
        settings = process_settings()
        for name in curriculum.batch:
            if name in sys.modules:
                continue
            lesson = curriculum.lessons[name]
            curriculum.outermost[name] = lesson.origin
            self.say("importing", name)
            try:
                spec: Any = find_spec(name)
                if spec is None or origin_of(spec) != lesson.origin:
                    self.give_up("unsafe", "would find another file than the rank did")
                import_module(name)
            except BaseException as error:
                self.give_up("unsafe", f"raised {type(error).__name__}: {error}")
            for file in self.check_import(folders):
                self.give_up("unsafe", f"loaded {file}, which is not installed")
            for what, value in process_settings().items():
                if value != settings[what]:
                    self.give_up("unsafe", f"changed {what}, which the program may set first")
            read = self.variables.take_read()
            for variable, value in lesson.changes:
                if variable in read and hash_of_variable(variable) != value:
                    self.give_up("unsafe", f"read {os.fsdecode(variable)}, which the program sets")
        self.end_importing(folders)

    def take_over(self, approval: int, curriculum: Curriculum) -> None:
        predecessor = os.getppid()
        prctl(PARENT_DEATH_SIGNAL, 0)
        self.say("ready")
        approved = os.read(approval, 1 << 16)
        if not approved:
            os._exit(0)
        self.ranks = [int(number) for number in approved.split()[1:]]
        while os.getppid() == predecessor:
            time.sleep(0.001)
        prctl(PARENT_DEATH_SIGNAL, _signal.SIGKILL)
        os.close(approval)
        os.close(self.report)
        self.report = self.channel.control
        curriculum.accept()
        self.tell_other_nodes(curriculum)
        if self.settings.verbose:
            names = [name for name in curriculum.batch if name in curriculum.outermost]
            more = f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else ""
            if names:
                self.channel.remark(f"--preload has learned {', '.join(names[:MOST_NAMED])}{more}")

    def follow(self, candidate: Candidate, curriculum: Curriculum, has_spoken: bool) -> None:
        candidate.silent_ticks += 1
        outcome = candidate.hear() if has_spoken else None
        if candidate.silent_ticks >= TICKS_FOR_AN_IMPORT:
            outcome = "unsafe", "did not end"
        if outcome is None:
            return
        word, text = outcome
        if word == "ready":
            # The agent may be between its check and its request to fork.
            write_all(candidate.approval, b" ".join([b"go", *(b"%d" % n for n in self.ranks)]))
            os._exit(0)
        candidate.dismiss()
        self.candidate = None
        curriculum.refuse(candidate.module)
        if self.settings.verbose:
            self.channel.remark(f"--preload leaves out {candidate.module}: importing it {text}")
