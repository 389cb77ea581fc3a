"""The contestants: how each is installed in the lab, and its command line for a case."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from pathlib import Path

from benchmarks import watching
from benchmarks.cases import Case
from benchmarks.cluster import ENVIRONMENTS, HERE, HOME, Command, output_of

CORES = len(os.sched_getaffinity(0))
C_FLAGS = ["-O3", "-march=native"]


def host_list(case: Case) -> str:
    return ",".join(f"{host}:{case.per_node}" for host in case.hosts)


def version_in(text: str) -> str:
    match = re.search(r"\d+\.\d+\.\d+", text)
    return match[0] if match else "unknown"


def version_of_package(environment: Path, package: str) -> str:
    script = f"import importlib.metadata as m; print(m.version('{package}'))"
    return version_in(output_of(environment / "bin/python", "-c", script))


def binaries_in(prefix: Path) -> list[Path]:
    patterns = ["bin/*", "lib/*.so*", "lib/xrun/**/*.so*"]
    return [file for pattern in patterns for file in prefix.glob(pattern) if file.is_file()]


class Launcher(ABC):
    def __init__(self, key: str, program: Path) -> None:
        self.key = key
        self.program = program

    @property
    def probe(self) -> str:
        return f"probe-{self.key}"

    def takes_part_in(self, case: Case) -> bool:
        return not case.is_watch

    def install(self, home: Path) -> str:
        """Puts what it needs in the lab's home, and returns its version."""
        return ""

    def own_binaries(self, home: Path) -> list[Path]:
        return binaries_in(self.program.parents[1])

    def work(self, case: Case, sizes: list[int]) -> list[str]:
        if case.is_watch:
            return watching.work_of(case)
        if case.work == "true":
            return ["/bin/true"]
        if case.work == "lines":
            return [f"{HOME}/lines", "write", str(case.line_length), str(case.lines_per_rank)]
        words = ["bench", case.work, *map(str, sizes)] if case.is_collective else []
        return [f"{HOME}/{self.probe}", *words]

    @abstractmethod
    def command(self, case: Case, work: list[str]) -> Command: ...


class Xrun(Launcher):
    """It gets no option but the ranks and the hosts."""

    def __init__(self, key: str, source: Path) -> None:
        super().__init__(key, source / "bin/xrun")
        self._source = source

    def takes_part_in(self, case: Case) -> bool:
        return True

    def install(self, home: Path) -> str:
        prefix = home / self.key
        if (self._source / "CMakeCache.txt").exists():
            output_of("cmake", "--install", self._source, "--prefix", prefix)
        else:
            shutil.copytree(self._source, prefix, symlinks=True)
        flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{HOME}/{self.key}/lib"]
        source, program = HERE / "probe.c", home / self.probe
        output_of("cc", *C_FLAGS, "-DXRUN", source, "-o", program, *flags, "-lxrun")
        return version_in(output_of(prefix / "bin/xrun", "--version"))

    def own_binaries(self, home: Path) -> list[Path]:
        return binaries_in(home / self.key)

    def command(self, case: Case, work: list[str]) -> Command:
        hosts = ["-H", host_list(case)] if case.nodes else []
        return Command([f"{HOME}/{self.key}/bin/xrun", "-np", str(case.ranks), *hosts, *work], {})


class Unwatched(Launcher):
    """The same xrun with --no-watch."""

    def __init__(self, xrun: Xrun) -> None:
        super().__init__("unwatched", xrun.program)
        self._xrun = xrun

    def takes_part_in(self, case: Case) -> bool:
        return case.is_watch

    def command(self, case: Case, work: list[str]) -> Command:
        return self._xrun.command(case, ["--no-watch", *work])


class Mpi(Launcher):
    def __init__(self, key: str, prefix: Path, suffix: str = "") -> None:
        super().__init__(key, prefix / f"bin/mpirun{suffix}")
        self._prefix = prefix
        self._mpicc = prefix / f"bin/mpicc{suffix}"

    def install(self, home: Path) -> str:
        # The wrappers from conda-forge would call conda's own compiler.
        env = {"OMPI_CC": "cc", "MPICH_CC": "cc"}
        flags = [*C_FLAGS, f"-Wl,-rpath,{self._prefix}/lib"]
        output_of(self._mpicc, HERE / "probe.c", "-o", home / self.probe, *flags, env=env)
        return version_in(output_of(self.program, "--version"))

    @staticmethod
    def binds(case: Case) -> bool:
        """Lab nodes share their cores, so each would bind its first rank to the same one."""
        return case.is_collective and not case.nodes and case.ranks <= CORES


class OpenMpi(Mpi):
    def __init__(self, key: str, prefix: Path, shared_memory: str, suffix: str = "") -> None:
        super().__init__(key, prefix, suffix)
        self._shared_memory = shared_memory

    def takes_part_in(self, case: Case) -> bool:
        """Cold runs take long, and it is far behind MPICH in the same jobs when warm."""
        return not case.is_watch and not case.is_cold

    def command(self, case: Case, work: list[str]) -> Command:
        transports = f"self,{self._shared_memory}" + (",tcp" if case.nodes else "")
        argv = [str(self.program), "-np", str(case.ranks), "--oversubscribe"]
        argv += ["--mca", "pml", "ob1", "--mca", "btl", transports]
        argv += ["--mca", "mpi_yield_when_idle", str(int(case.ranks > CORES))]
        argv += ["--bind-to", "core" if self.binds(case) else "none"]
        if case.nodes:
            argv += ["-H", host_list(case)]
        return Command(argv + work, {})


class Mpich(Mpi):
    # Its shared-memory collectives wait for every rank at each small piece. With more ranks than
    # cores, the general ones are ten times as fast at 1 MiB.
    _GIVING_WAY = {
        "CH4_PROGRESS_THROTTLE": "1",
        "CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "64",
        "ENABLE_HEAVY_YIELD": "1",
        "POLLS_BEFORE_YIELD": "10",
        "DEVICE_COLLECTIVES": "none",
    }

    def command(self, case: Case, work: list[str]) -> Command:
        argv = [str(self.program), "-np", str(case.ranks)]
        argv += ["-bind-to", "core" if self.binds(case) else "none"]
        env: dict[str, str] = {}
        if case.nodes:
            argv += ["-hosts", host_list(case)]
            # UCX would take the nodes for one machine. Within a node MPICH shares memory itself.
            env |= {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth0"}
        if case.ranks > CORES:
            env |= {f"MPIR_CVAR_{name}": value for name, value in self._GIVING_WAY.items()}
        return Command(argv + work, env)


class IntelMpi(Mpi):
    def takes_part_in(self, case: Case) -> bool:
        return case.is_collective

    def install(self, home: Path) -> str:
        flags = [
            f"-I{self._prefix}/include",
            f"-L{self._prefix}/lib",
            f"-Wl,-rpath,{self._prefix}/lib",
        ]
        output_of("cc", *C_FLAGS, HERE / "probe.c", "-o", home / self.probe, *flags, "-lmpi")
        return version_of_package(self._prefix, "impi_rt")

    def command(self, case: Case, work: list[str]) -> Command:
        argv = [str(self._prefix / "bin/mpiexec.hydra"), "-np", str(case.ranks)]
        env = {"I_MPI_ROOT": str(self._prefix), "I_MPI_PIN": str(int(self.binds(case)))}
        env["I_MPI_FABRICS"] = "shm:ofi" if case.nodes else "shm"
        if case.nodes:
            argv += ["-hosts", ",".join(case.hosts), "-ppn", str(case.per_node)]
            env |= {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eth0"}
        if case.ranks > CORES:
            env["I_MPI_THREAD_YIELD"] = "2"  # sched_yield
        return Command(argv + work, env)


class PythonLauncher(Launcher):
    """torchrun has no ssh, and horovodrun would import PyTorch on every node."""

    def __init__(self, key: str, package: str, options: list[str]) -> None:
        super().__init__(key, ENVIRONMENTS / "horovod/bin" / key)
        self._package = package
        self._options = options

    def takes_part_in(self, case: Case) -> bool:
        return case.section == "launch" and case.work == "true" and not case.nodes

    def install(self, home: Path) -> str:
        return version_of_package(self.program.parents[1], self._package)

    def command(self, case: Case, work: list[str]) -> Command:
        env = {"PATH": f"{self.program.parent}:/usr/bin:/bin"}
        return Command([str(self.program), *self._options, str(case.ranks), *work], env)


class ShellLoop(Launcher):
    """The floor for a launch: it forwards no output and watches nothing."""

    def takes_part_in(self, case: Case) -> bool:
        return case.section in ("launch", "cold") and case.work == "true" and not case.evicts

    def command(self, case: Case, work: list[str]) -> Command:
        script = f"{' '.join(work)} & " * case.per_node + "wait"
        if case.nodes:
            script = "".join(f"ssh {host} '{script}' & " for host in case.hosts) + "wait"
        return Command([str(self.program), "-c", script], {})


class Memcpy(Launcher):
    """The floor for an allreduce: each rank only copies its input to its output."""

    def __init__(self, xrun: Xrun) -> None:
        super().__init__("memcpy", xrun.program)
        self._xrun = xrun

    def takes_part_in(self, case: Case) -> bool:
        return case.work == "float" and not case.nodes

    def work(self, case: Case, sizes: list[int]) -> list[str]:
        return [f"{HOME}/{self._xrun.probe}", "bench", "memcpy", *map(str, sizes)]

    def command(self, case: Case, work: list[str]) -> Command:
        return self._xrun.command(case, work)


def others(xrun: Xrun) -> list[Launcher]:
    # Left alone, torchrun looks at its ranks only every 5 s.
    torchrun = ["--standalone", "--monitor-interval=0.01", "--no-python", "--nproc-per-node"]
    return [
        OpenMpi("openmpi4", Path("/usr"), "vader", ".openmpi"),
        OpenMpi("openmpi5", ENVIRONMENTS / "openmpi5", "sm"),
        Mpich("mpich5", ENVIRONMENTS / "mpich5"),
        IntelMpi("intelmpi", ENVIRONMENTS / "intelmpi"),
        PythonLauncher("torchrun", "torch", torchrun),
        PythonLauncher("horovodrun", "horovod", ["-np"]),
        ShellLoop("shell", Path("/bin/sh")),
        Memcpy(xrun),
    ]
