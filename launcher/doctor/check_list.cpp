#include "launcher/doctor/check_list.hpp"

#include <fmt/core.h>

namespace xrun::doctor {

void CheckList::for_each_host(const std::function<void(int, const Findings&)>& visit) const {
  for (int node = 0; node < std::ssize(found_.hosts); ++node) {
    visit(node, found_.hosts[node].findings);
  }
}

Check& CheckList::add(int node, Check check) {
  const auto [place, is_new] =
      places_.try_emplace({check.topic, check.message, check.remedy}, checks_.size());
  if (is_new) add(std::move(check));
  Check& joined = checks_[place->second];
  if (joined.nodes.empty() || joined.nodes.back() != node) joined.nodes.push_back(node);
  return joined;
}

void CheckList::add_compared(Topic topic, const std::map<int, std::string>& messages,
                             const std::string& remedy) {
  std::map<std::string, int> counts;
  std::string usual;
  for (const auto& [node, message] : messages) ++counts[message];
  for (const auto& [node, message] : messages) {
    if (counts[message] > counts[usual]) usual = message;
  }
  for (const auto& [node, message] : messages) {
    if (message == usual || remedy.empty()) {
      add(node, {Verdict::ok, topic, message});
    } else {
      add(node, {Verdict::warning, topic, message + ", which differs from other hosts", remedy});
    }
  }
}

void CheckList::add_probe(Topic topic, Probe probe, const std::string& remedy) {
  std::map<int, std::string> messages;
  for_each_host([&](int node, const Findings& findings) {
    if (const auto description = findings.last<Description>(probe)) {
      messages[node] = name_of(probe) + ": " + description->text;
    }
  });
  add_compared(topic, messages, remedy);
  add_probe_failures(topic, probe);
}

void CheckList::add_probe_failures(Topic topic, Probe probe, const std::string& program) {
  const char* remedy = topic == Topic::gpus
                           ? "see what nvidia-smi says there; the driver may need a reload"
                           : "repair or remove it there, and check its file system";
  for_each_host([&](int node, const Findings& findings) {
    for (const ProbeFailure& failed : findings.all<ProbeFailure>(probe)) {
      if (failed.program != program) continue;
      add(node, {Verdict::warning, topic, failed.subject() + ": " + failed.text, remedy});
    }
  });
}

}  // namespace xrun::doctor
