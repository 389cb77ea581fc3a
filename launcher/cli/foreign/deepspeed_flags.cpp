// The deepspeed command and accelerate launch, which both stand on torchrun's variables.
#include <algorithm>

#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"

namespace xrun {
namespace {

// Its -1 means all that there are.
ForeignFlag deepspeed_count(const std::string& key, std::string names, std::string meaning) {
  ForeignFlag flag =
      torchrun_value(key, Concern::placement, std::move(names), "N", std::move(meaning));
  flag.apply = [key, store = flag.apply](Translation& t) {
    store(t);
    t.torchrun.are_deepspeeds = true;
    if (std::string& text = t.torchrun.values.at(key).text; text == "-1") text.clear();
  };
  return flag;
}

ForeignFlag sets_variable(std::string names, const std::string& label, const std::string& name,
                          const std::function<std::string(std::string_view)>& respell = {}) {
  return {std::move(names), label, fmt::format("-x {}={}", name, label),
          [=](Translation& t) { t.set_variable(name, respell ? respell(t.value()) : t.value()); }};
}

}  // namespace

std::vector<ForeignFlag> deepspeed_flags() {
  return {deepspeed_count("nproc-per-node", "--num_gpus --num-gpus --num_accelerators",
                          "--nproc-per-node; the script also gets --local_rank=R"),
          deepspeed_count("nnodes", "--num_nodes --num-nodes", "--nnodes; likewise"),
          torchrun_value("no-local-rank", Concern::other, "--no_local_rank", "",
                         "the script gets no --local_rank"),
          torchrun_value("no-ssh", Concern::placement, "--no_ssh", "",
                         "one xrun runs on each node, though there is a host file"),
          always_so("--no_ssh_check", "a failed login is reported"),
          always_so("--force_multi", "one node starts as many do")};
}

std::vector<ForeignFlag> accelerate_flags() {
  constexpr Concern where = Concern::placement;
  return {torchrun_value("num-processes", where, "--num_processes --num-processes", "N",
                         "ranks on all nodes together"),
          torchrun_value("nnodes", where, "--num-machines", "N", "--nnodes"),
          torchrun_value("node-rank", where, "--machine-rank", "R", "--node-rank"),
          torchrun_value("master-addr", where, "--main-process-ip", "HOST", "--master-addr"),
          torchrun_value("master-port", where, "--main-process-port", "PORT", "--master-port"),
          torchrun_value("multi-gpu", where, "--multi-gpu", "",
                         "--nproc-per-node gpu, unless there is a number"),
          {"--gpu-ids", "ID,...", "-x CUDA_VISIBLE_DEVICES=ID,..., unless it is all",
           [](Translation& t) {
             const std::string ids = t.value();
             if (ids != "all") t.set_variable("CUDA_VISIBLE_DEVICES", ids);
           }},
          {"--cpu", "", "-x ACCELERATE_USE_CPU=true",
           [](Translation& t) { t.set_variable("ACCELERATE_USE_CPU", "true"); }},
          sets_variable("--mixed-precision", "TYPE", "ACCELERATE_MIXED_PRECISION", to_lower),
          sets_variable("--dynamo-backend", "NAME", "ACCELERATE_DYNAMO_BACKEND", as_variable_name),
          sets_variable("--num-cpu-threads-per-process", "N", "OMP_NUM_THREADS"),
          always_so("--same-network", "addresses are proved")};
}

}  // namespace xrun
