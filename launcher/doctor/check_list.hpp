#pragma once

#include <functional>
#include <map>

#include "launcher/doctor/examination.hpp"
#include "launcher/plan/plan.hpp"

namespace xrun::doctor {

enum class Verdict { ok, warning, failure };
enum class Topic {
  hosts,
  agents,
  versions,
  addresses,
  reach,
  gpus,
  libraries,
  limits,
  program,
  watch,
  allreduce,
  job
};

// A line of the report, and all the nodes that it holds for. With none, it is about the job.
struct Check {
  Verdict verdict = Verdict::ok;
  Topic topic{};
  std::string message;
  std::string remedy;
  std::vector<int> nodes;
};

// Collects the checks on one examination, so that what holds for several hosts is said once.
class CheckList {
 public:
  CheckList(const Plan& plan, const Examination& found) : plan_(plan), found_(found) {}

  const Plan& plan() const { return plan_; }
  const Examination& found() const { return found_; }
  void for_each_host(const std::function<void(int node, const Findings&)>& visit) const;

  void add(Check check) { checks_.push_back(std::move(check)); }
  // Joins an equal check of other nodes, and returns that. Nodes must come in ascending order.
  Check& add(int node, Check check);
  // A message for each node. With a remedy, hosts that differ from most get a warning.
  void add_compared(Topic topic, const std::map<int, std::string>& messages,
                    const std::string& remedy);
  // Compares the hosts' Descriptions, and adds the probe's failures.
  void add_probe(Topic topic, Probe probe, const std::string& remedy);
  void add_probe_failures(Topic topic, Probe probe, const std::string& program = "");

  std::vector<Check> take() { return std::move(checks_); }

 private:
  const Plan& plan_;
  const Examination& found_;
  std::vector<Check> checks_;
  std::map<std::tuple<Topic, std::string, std::string>, size_t> places_;
};

}  // namespace xrun::doctor
