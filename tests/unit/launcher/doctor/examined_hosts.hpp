#pragma once

#include "launcher/doctor/checks.hpp"
#include "unit/launcher/plan_from.hpp"

// A plan, and an examination of its hosts that a test fills in.
struct ExaminedHosts {
  explicit ExaminedHosts(const std::string& words) : plan(plan_from(words + " program")) {
    found.hosts.resize(plan.nodes.size());
  }

  void add(int node, xrun::doctor::Finding finding) {
    found.hosts[node].findings.list.push_back(std::move(finding));
  }

  void call(int from, int to, const char* address, std::optional<std::string> failure = {}) {
    if (std::ranges::count(found.hosts[from].called, to) == 0)
      found.hosts[from].called.push_back(to);
    add(from, xrun::doctor::Call{to, *xrun::IpAddress::parse(address), std::move(failure)});
  }

  std::vector<xrun::doctor::Check> checks(xrun::doctor::Topic topic) const {
    std::vector<xrun::doctor::Check> all = xrun::doctor::make_checks(plan, found);
    std::erase_if(all, [topic](const auto& check) { return check.topic != topic; });
    return all;
  }

  xrun::Plan plan;
  xrun::doctor::Examination found;
};
