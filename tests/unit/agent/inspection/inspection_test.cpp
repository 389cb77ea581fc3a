#include <filesystem>
#include <fstream>

#include "agent/inspection/inspector.hpp"
#include "agent/inspection/python_stacks.hpp"
#include "agent/inspection/stacks.hpp"
#include "agent/process/cgroups.hpp"
#include "common/os/random.hpp"
#include "unit/catch.hpp"

using namespace xrun;
using Lines = std::vector<std::string>;

namespace {

// Stands in for the kernel's files.
struct Kernel {
  std::filesystem::path root = std::filesystem::temp_directory_path() / ("xrun-" + random_hex(12));
  ~Kernel() { std::filesystem::remove_all(root); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
};

}  // namespace

TEST_CASE_METHOD(Kernel, "only new out-of-memory kills in the job's cgroup are evidence") {
  const bool unified = GENERATE(true, false);
  const std::string file =
      unified ? "sys/fs/cgroup/job/memory.events" : "sys/fs/cgroup/memory/job/memory.oom_control";
  write("proc/self/cgroup", unified ? "0::/job\n" : "5:cpu:/\n4:memory:/job\n0::/\n");
  write(file, "oom_kill_disable 0\noom 9\noom_kill 3\n");
  write("proc/vmstat", "pgfault 1\noom_kill 3\n");
  const OomKills kills(root);
  write("proc/vmstat", "pgfault 1\noom_kill 7\n");
  CHECK(kills.evidence().empty());
  write(file, "oom_kill_disable 0\noom 9\noom_kill 4\n");
  CHECK(kills.evidence() == "the kernel counts 1 out-of-memory kill in the job's cgroup");
}

TEST_CASE_METHOD(Kernel, "a cgroup is found in a list of controllers, whatever its path holds") {
  write("proc/self/cgroup", "6:cpuset:/other\n5:cpuacct,cpu:/pod.slice:cri-containerd:7\n0::/\n");
  Lines folders;
  for (const Cgroup& cgroup : own_cgroups("cpu", root))
    folders.push_back(cgroup.mount + cgroup.path);
  CHECK(folders ==
        Lines{root / "sys/fs/cgroup/cpu/pod.slice:cri-containerd:7", root / "sys/fs/cgroup/"});
}

TEST_CASE_METHOD(Kernel, "without a cgroup, the node's count serves") {
  write("proc/vmstat", "pgfault 1\noom_kill 0\n");
  const OomKills kills(root);
  write("proc/vmstat", "pgfault 1\noom_kill 2\n");
  CHECK_THAT(kills.evidence(), Mentions("2 out-of-memory kills on the node"));
}

TEST_CASE("frames lose what differs between equal ranks") {
  CHECK(read_frames(StackTool::eu_stack,
                    "TID 7:\n#0  0x00007f12 pause\n#10 0x000055aa f(int, char)\n#11 0x1\n") ==
        Lines{"pause", "f(int, char)", "??"});
  CHECK(
      read_frames(StackTool::eu_stack,
                  "#0 0x1 PMPI_Recv\n#1 0x2 watch_message\n#2 0x3 xrun_MPI_Recv\n#3 0x4 main\n") ==
      Lines{"PMPI_Recv", "main"});
  CHECK(read_frames(StackTool::gdb,
                    "#0  early ()\nframes:\n#0  pause () from /lib/c.so\n#1  f (a=..., b=...) at "
                    "x.c:7\n#2  main ()\n") == Lines{"pause from /lib/c.so", "f at x.c:7", "main"});
  CHECK(read_frames(StackTool::py_spy,
                    "Process 7: python\n\nThread 8 (idle): \"loader\"\n    get (queue.py:1)\n"
                    "Thread 7 (idle): \"MainThread\"\n    init (hvd.py:2)\n    <module> "
                    "(a.py:3)\nThread 9 (idle)\n    x (y.py:1)\n") ==
        Lines{"init (hvd.py:2)", "<module> (a.py:3)"});
}

TEST_CASE("Python's own dump gives one stack, without the hooks' frames") {
  CHECK(read_python_frames("Stack (most recent call first):\n"
                           "  File \"/x/lib/xrun/preload/python/a.py\", line 3 in wrapped\n"
                           "  File \"/env/site-packages/torch/c10d.py\", line 20 in barrier\n"
                           "  File \"/my in \"dir/t.py\", line 7 in <module>\n"
                           "Stack (most recent call first):\n  File \"t.py\", line 9 in f\n") ==
        Lines{"barrier (torch/c10d.py:20)", "<module> (/my in \"dir/t.py:7)"});
}
