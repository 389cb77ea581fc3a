#include "launcher/doctor/gpu_checks.hpp"
#include "launcher/doctor/limit_checks.hpp"
#include "launcher/doctor/remedies.hpp"
#include "launcher/doctor/report.hpp"

namespace xrun::doctor {
namespace {

using enum Verdict;

constexpr const char* rerun = "run the job with -v to see how far it gets";
constexpr const char* align =
    "install the same build on every host, or put a shared one first in PATH or LD_LIBRARY_PATH";

// So that "cannot start the agent on node7" folds with its like.
std::string without_name(std::string text, const std::string& name) {
  const auto in_word = [&](size_t at) {
    return at < text.size() &&
           (isalnum(text[at] & 0xff) != 0 || text[at] == '-' || text[at] == '/');
  };
  for (size_t at = 0; (at = text.find(name, at)) != std::string::npos; ++at) {
    if (in_word(at - 1) || in_word(at + name.size())) continue;
    text.replace(at, name.size(), "HOST");
    at += 3;
  }
  // Each host's job had a port of its own.
  if (const size_t at = text.find(" port ", text.find("cannot reach")); at != std::string::npos) {
    text.erase(at, text.find_first_not_of("0123456789", at + 6) - at);
  }
  return text;
}

class Diagnosis {
 public:
  Diagnosis(const Plan& plan, const Examination& found) : plan_(plan), found_(found) {}

  std::vector<Check> make() {
    add({ok, "hosts",
         fmt::format("{} on {} from {}; scheduler: {}", count_of(plan_.ranks.size(), "rank"),
                     count_of(plan_.ranks.nodes(), "host"), plan_.allocation.source,
                     plan_.scheduler->traits.name)});
    judge_starts();
    compare("versions", "xrun", "install the same version of xrun on every host");
    compare("versions", "system", "");
    judge_addresses();
    judge_pairs();
    judge_gpus();
    for (const char* library : {"CUDA driver", "CUDA runtime", "NCCL", "PMIx", "UCX"}) {
      compare("libraries", library, align);
    }
    each_host([&](int node, const Findings& findings) {
      for (Check& check : judge_limits(findings, plan_.ranks.size())) add(node, std::move(check));
    });
    for (const std::string& program : programs_and_scripts()) judge_program(program);
    judge_allreduce();
    return std::move(checks_);
  }

 private:
  void add(Check check) { checks_.push_back(std::move(check)); }

  // Joins an equal check of other nodes. They come in ascending order.
  Check& add(int node, Check check) {
    const auto [place, is_new] =
        places_.try_emplace(check.topic + check.message + check.remedy, checks_.size());
    if (is_new) add(std::move(check));
    Check& joined = checks_[place->second];
    if (joined.nodes.empty() || joined.nodes.back() != node) joined.nodes.push_back(node);
    return joined;
  }

  void each_host(const std::function<void(int, const Findings&)>& judge) {
    for (int node = 0; node < std::ssize(found_.hosts); ++node) {
      judge(node, found_.hosts[node].findings);
    }
  }

  void judge_starts() {
    each_host([&](int node, const Findings&) {
      const JobOutcome& job = found_.hosts[node].job;
      const std::string route(plan_.route_name(node));
      if (!job.failed) {
        add(node, {ok, "agents",
                   plan_.routes[node] == Route::local ? "started by xrun" : "started by " + route});
        return;
      }
      const std::string reason = join(job.messages, "; ");
      const std::string folded = without_name(reason, plan_.nodes[node].name);
      Check& check = add(node, {failure, "agents", folded, remedy_for(reason, rerun)});
      check.message = check.nodes.size() == 1 ? reason : folded;
    });
  }

  void tell_trouble(const std::string& topic, const std::string& subject) {
    each_host([&](int node, const Findings& findings) {
      for (const std::string& trouble : all_of(findings, "trouble with " + subject)) {
        add(node, {warning, topic, fmt::format("{}: {}", subject, trouble),
                   topic == "gpus" ? "see what nvidia-smi says there; the driver may need a reload"
                                   : "repair or remove it there, and check its file system"});
      }
    });
  }

  // With a remedy, hosts that differ from most get a warning.
  void add_compared(const std::string& topic, const std::map<int, std::string>& messages,
                    const std::string& remedy) {
    std::map<std::string, int> counts;
    std::string usual;
    for (const auto& [node, message] : messages) ++counts[message];
    for (const auto& [node, message] : messages) {
      if (counts[message] > counts[usual]) usual = message;
    }
    for (const auto& [node, message] : messages) {
      if (message == usual || remedy.empty()) {
        add(node, {ok, topic, message});
      } else {
        add(node, {warning, topic, message + ", which differs from other hosts", remedy});
      }
    }
  }

  void compare(const std::string& topic, const std::string& key, const std::string& remedy) {
    std::map<int, std::string> messages;
    each_host([&](int node, const Findings& findings) {
      if (findings.contains(key)) messages[node] = key + ": " + last_of(findings, key);
    });
    add_compared(topic, messages, remedy);
    tell_trouble(topic, key);
  }

  void judge_addresses() {
    each_host([&](int node, const Findings& findings) {
      for (const std::string& network : all_of(findings, "network")) {
        add(node, {ok, "addresses", network});
      }
      if (findings.contains("rdma")) {
        add(node, {ok, "addresses", "RDMA devices " + join(all_of(findings, "rdma"), ", ")});
      }
      if (findings.contains("job interface") && found_.allreduce_nodes.size() > 1) {
        add(node, {ok, "addresses", "ranks use " + last_of(findings, "job interface")});
      }
    });
  }

  void judge_pairs() {
    int64_t hosts = 0;
    int64_t calls = 0;
    for (const HostExamination& host : found_.hosts) {
      hosts += host.called.empty() ? 0 : 1;
      for (const int to : host.called) calls += calls_of(host, to).empty() ? 0 : 1;
    }
    std::vector<BrokenPair> pairs = broken_pairs(found_);
    if (calls > std::ssize(pairs)) {
      add({ok, "reach",
           fmt::format("{} of {} connections work, among {} of {} hosts", calls - std::ssize(pairs),
                       calls, hosts > most_hosts_for_all_pairs ? "a sample of pairs" : "all pairs",
                       hosts)});
    }
    for (const int culprit : nodes_behind(pairs)) {
      for (const auto end : {&BrokenPair::to, &BrokenPair::from}) {
        const auto is_its = [&](const BrokenPair& pair) { return pair.*end == culprit; };
        std::vector<BrokenPair> its;
        std::ranges::copy_if(pairs, std::back_inserter(its), is_its);
        std::erase_if(pairs, is_its);
        if (!its.empty()) tell_broken(its);
      }
    }
  }

  void tell_broken(const std::vector<BrokenPair>& pairs) {
    std::set<int> from;
    std::set<int> to;
    for (const BrokenPair& pair : pairs) {
      from.insert(pair.from);
      to.insert(pair.to);
    }
    const std::string message =
        fmt::format("{} cannot reach {} ({}{})", fold_hosts(plan_, {from.begin(), from.end()}),
                    fold_hosts(plan_, {to.begin(), to.end()}), pairs.size() > 1 ? "such as " : "",
                    pairs[0].reason);
    from.merge(to);
    add({failure, "reach", message, remedy_for(message, rerun), {from.begin(), from.end()}});
  }

  void judge_gpus() {
    // A scheduler often grants unequal numbers.
    compare(
        "gpus", "GPUs",
        plan_.scheduler == Scheduler::none
            ? "see with nvidia-smi whether a GPU has failed there, or choose hosts with equal GPUs"
            : "");
    tell_trouble("gpus", "NVML");
    each_host([&](int node, const Findings& findings) {
      const int each =
          plan_.launch.gpu_binding == GpuBinding::none ? 0 : plan_.launch.gpus_per_rank;
      for (Check& check : judge_gpu_health(findings, plan_.ranks.local_size(node) * each)) {
        add(node, std::move(check));
      }
      const uint64_t given = amount(last_of(findings, "GPUs given"));
      const std::string found = last_of(findings, "GPUs found");
      if (!found.empty() && amount(found) < given) {
        add(node, {warning, "gpus",
                   fmt::format("the job was given {}, but CUDA finds {}",
                               count_of(static_cast<int64_t>(given), "GPU"), found),
                   "install the NVIDIA driver there, or put its libcuda.so.1 in LD_LIBRARY_PATH; "
                   "check CUDA_VISIBLE_DEVICES against nvidia-smi -L"});
      }
      for (const std::string& apart : all_of(findings, "no peer access")) {
        add(node, apart.empty()
                      ? Check{ok, "gpus", "peer access between all GPUs"}
                      : Check{warning, "gpus", "no peer access between GPUs " + apart,
                              "ask for GPUs that nvidia-smi topo -p2p r shows as OK; between the "
                              "others data goes through host memory"});
      }
    });
  }

  // Those that the user named, then what they would run.
  std::vector<std::string> programs_and_scripts() const {
    std::set<std::string> others;
    for (const HostExamination& host : found_.hosts) {
      for (const std::string& name : all_of(host.findings, "also examined")) others.insert(name);
    }
    std::vector<std::string> names = found_.programs;
    for (const std::string& name : names) others.erase(name);
    names.insert(names.end(), others.begin(), others.end());
    return names;
  }

  void judge_program(const std::string& name) {
    std::map<int, std::string> files;
    std::map<std::string, std::map<int, std::string>> links;
    each_host([&](int node, const Findings& findings) {
      const auto fail_for = [&](const char* key, const char* verb, const char* remedy) {
        for (const std::string& what : all_of(findings, key + name)) {
          add(node, {failure, "program", fmt::format("{} {}{}", name, verb, what), remedy});
        }
      };
      fail_for("fault of ", "",
               "put a working copy at the same path on every host; it is looked up in PATH, then "
               "in the working directory");
      fail_for("path fault of ", "", "install it there, or give its path");
      fail_for("script fault of ", "",
               "put it at the same path on every host; a relative path starts at the working "
               "directory, which --wdir sets");
      fail_for("module fault of ", "",
               "install it for that Python, activate the environment that has it, or add its "
               "folder to PYTHONPATH");
      fail_for("missing for ", "cannot find ",
               "install that library there, or add a folder that has it to LD_LIBRARY_PATH");
      fail_for("too old for ", "needs a newer library: ",
               "build the program on the oldest host, or put a newer library in LD_LIBRARY_PATH");
      for (const std::string& file : all_of(findings, "file of " + name)) {
        files[node] = fmt::format("{} is {}", name, file);
      }
      for (const std::string& link : all_of(findings, "linked by " + name)) {
        links[link.substr(0, link.find(' '))][node] = fmt::format("{} links {}", name, link);
      }
    });
    add_compared("program", files, align);
    for (const auto& [library, messages] : links) add_compared("program", messages, align);
    each_host([&](int node, const Findings& findings) {
      if (std::ranges::count(all_of(findings, "unfollowed"), name) > 0) {
        add(node, {ok, "program", name + ": what it is given to run was not examined"});
      }
      std::string kind = last_of(findings, "kind of " + name);
      if (kind == "dynamic") {
        if (findings.contains("linked by " + name) || findings.contains("missing for " + name))
          return;
        kind = "links no MPI or CUDA library; what it opens as it runs is not seen";
      }
      if (!kind.empty()) add(node, {ok, "program", fmt::format("{} {}", name, kind)});
    });
    tell_trouble("program", "program " + name);
  }

  void judge_allreduce() {
    const std::vector<int>& nodes = found_.allreduce_nodes;
    if (nodes.empty()) return;
    int ranks = 0;
    for (const int node : nodes) ranks += plan_.ranks.local_size(node);
    const auto tell_timing = [&](const std::string& memory) {
      const std::optional<Timing> timing = timing_of(found_, memory + " allreduce");
      if (!timing) return;
      const std::string speed =
          fmt::format("{} at {:.3g} GB/s, 4 bytes in {:.0f} us", size_text(timing->bytes),
                      timing->bytes / timing->seconds / 1e9, timing->smallest_seconds * 1e6);
      add({ok, "allreduce",
           fmt::format("{} memory, {}: right sums; {}", memory, count_of(ranks, "rank"), speed), "",
           nodes});
    };
    tell_timing("host");
    const std::vector<std::string>& report = all_of(found_.hosts[nodes[0]].findings, "GPU report");
    if (!report.empty()) add({ok, "allreduce", report[0], "", nodes});
    tell_timing("GPU");

    const JobOutcome& job = found_.allreduce_job;
    if (job.failed || !timing_of(found_, "host allreduce")) {
      const std::string reason = job.failed ? join(job.messages, "; ") : "ended without a report";
      // Notices come before the message that ended the job.
      const std::string_view last = job.failed ? job.messages.back() : reason;
      return add(
          {failure, "allreduce", reason, remedy_for(last, remedy_for(reason, rerun)), nodes});
    }
    const auto has_gpus = [&](int node) {
      return amount(last_of(found_.hosts[node].findings, "GPUs found")) > 0;
    };
    if (report.empty() && std::ranges::any_of(nodes, has_gpus)) {
      add({ok, "allreduce", "GPU memory was not tried, as not every rank was given a working GPU"});
    }
    for (const std::string& notice : job.messages) {
      const auto is_repeated = [&](int node) {
        const std::string told = last_of(found_.hosts[node].findings, "remedy for GPU faults");
        return !told.empty() && notice.ends_with(told);
      };
      if (std::ranges::any_of(nodes, is_repeated)) continue;
      add({warning, "job", notice, remedy_for(notice, rerun)});
    }
  }

  const Plan& plan_;
  const Examination& found_;
  std::vector<Check> checks_;
  std::map<std::string, size_t> places_;
};

}  // namespace

std::optional<Timing> timing_of(const Examination& found, std::string_view key) {
  if (found.allreduce_nodes.empty()) return std::nullopt;
  const std::string text = last_of(found.hosts[found.allreduce_nodes[0]].findings, key);
  char* rest = nullptr;
  const Timing timing{std::strtoll(text.c_str(), &rest, 10), std::strtod(rest, &rest),
                      std::strtod(rest, &rest)};
  return timing.seconds > 0 ? std::optional(timing) : std::nullopt;
}

std::vector<Check> diagnose(const Plan& plan, const Examination& found) {
  return Diagnosis(plan, found).make();
}

bool job_can_run(const std::vector<Check>& checks) {
  return std::ranges::count(checks, failure, &Check::verdict) == 0;
}

}  // namespace xrun::doctor
