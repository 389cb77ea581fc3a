#include "launcher/membership/roster.hpp"

#include <utility>

#include "common/text/text.hpp"

namespace xrun {

AgentId Roster::reserve(int count) {
  const AgentId first{static_cast<int>(agents_.size())};
  agents_.resize(agents_.size() + count);
  return first;
}

Roster::Agent& Roster::enrol(AgentId id, const Plan& started, int node) {
  Agent& agent = (*this)[id] = {.host = started.nodes[node],
                                .route = started.routes[node],
                                .is_here = started.is_here[node],
                                .capacity = started.ranks.local_size(node),
                                .state = State::spare};
  if (!started.commands.empty()) agent.command = started.commands[node];
  return agent;
}

Roster::Agent& Roster::operator[](AgentId id) {
  return const_cast<Agent&>(std::as_const(*this)[id]);
}

const Roster::Agent& Roster::operator[](AgentId id) const {
  if (number_of(id) < 0 || number_of(id) >= std::ssize(agents_))
    throw ProtocolError("a message names no agent");
  return agents_[number_of(id)];
}

std::vector<AgentId> Roster::those(const std::function<bool(const Agent&)>& wanted) const {
  std::vector<AgentId> ids;
  for (int number = 0; number < std::ssize(agents_); ++number) {
    if (wanted(agents_[number])) ids.push_back(AgentId{number});
  }
  return ids;
}

std::string Roster::name(const std::vector<AgentId>& ids) const {
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const AgentId id : ids) names.push_back((*this)[id].host.name);
  return list_some(names);
}

AgentId Roster::top_of(AgentId id) const {
  while ((*this)[id].parent != AgentId::root) id = (*this)[id].parent;
  return id;
}

std::vector<AgentId> Roster::remove(AgentId id) {
  (*this)[id].state = State::gone;
  orphans_.erase(id);
  std::vector<AgentId> children =
      those([id](const Agent& each) { return each.parent == id && each.is_present(); });
  orphans_.insert(children.begin(), children.end());
  return children;
}

void Roster::hang_from_root(AgentId id) {
  (*this)[id].parent = AgentId::root;
  orphans_.erase(id);
}

}  // namespace xrun
