#include "launcher/doctor/rank/python_libraries.hpp"

#include "common/os/program_output.hpp"
#include "common/text/text.hpp"
#include "launcher/doctor/rank/python_module.hpp"

namespace xrun::doctor {
namespace {

// The working directory leaves the path, so that no file of the user's passes for a library.
constexpr const char* library_finder = R"(
import sys
sys.path[:] = filter(None, sys.path)
import glob, os
from importlib.util import find_spec
def say(key, value=""):
    print("\nxrun-" + key, value, flush=True)
hooks = sys.modules.get("_xrun_hooks")
is_hooked = hooks is not None and hooks.AWAITED.issuperset(hooks.WATCHERS)
say("hook", is_hooked)
for flag, name in ("-S", "no_site"), ("-E", "ignore_environment"), ("-I", "isolated"):
    if getattr(sys.flags, name):
        say("flag", flag)
for module, name in ("jax", "JAX"), ("tensorflow", "TensorFlow"):
    if find_spec(module):
        say("unwatched", name)
for folder in getattr(find_spec("mpi4py"), "submodule_search_locations", None) or []:
    for file in glob.glob(glob.escape(folder) + "/MPI*.so"):
        say("mpi4py", file)
if is_hooked and find_spec("torch"):
    if find_spec("horovod"):
        say("watched", "Horovod for PyTorch")
    say("importing")
    import torch.distributed
    obstacle = sys.modules["_xrun_watch.torch_world"].obstacle()
    if obstacle:
        say("obstacle", obstacle)
    say("pytorch", "PyTorch " + ".".join(torch.__version__.split(".")[:2]))
os._exit(0)
)";

}  // namespace

std::optional<PythonLibraries> find_python_libraries(const std::string& interpreter,
                                                     const CommandLine& line,
                                                     Environment environment, Duration limit) {
  environment["XRUN_SIZE"] = "2";  // the doctor's own job may have one rank, which is not watched
  const std::string output = output_until_end(python_command(interpreter, line, library_finder),
                                              std::move(environment), limit);
  if (output.find("\nxrun-hook ") == std::string::npos) return std::nullopt;
  PythonLibraries found;
  for (const std::string_view answer : split(output, '\n')) {
    const std::string_view key = answer.substr(0, answer.find(' '));
    const std::string value(trim(answer.substr(key.size())));
    if (key == "xrun-hook") found.is_hooked = value == "True";
    if (key == "xrun-flag") found.isolating_flag = value;
    if (key == "xrun-watched") found.watched.push_back(value);
    if (key == "xrun-unwatched") found.unwatched.push_back(value);
    if (key == "xrun-mpi4py") found.mpi_extensions.push_back(value);
    if (key == "xrun-importing") found.has_pytorch = true;
    if (key == "xrun-obstacle") found.pytorch_obstacle = value;
    if (key == "xrun-pytorch") found.pytorch = value;
  }
  return found;
}

}  // namespace xrun::doctor
