#include "rendezvous/protocol/job_messages.hpp"

#include <climits>

#include "common/limits.hpp"

namespace xrun {

void check_rank(const RankMap& map, int rank) {
  if (rank < 0 || rank >= map.size()) throw ProtocolError("a message names no rank");
}

void check_node(const RankMap& map, int node) {
  if (node < 0 || node >= map.nodes()) throw ProtocolError("a message names no node");
}

int program_of(const std::vector<Program>& programs, int rank) {
  int index = 0;
  while (rank >= programs[index].ranks) rank -= programs[index++].ranks;
  return index;
}

std::optional<int> Launch::node_of_agent(AgentId agent) const {
  if (agents.empty()) return number_of(agent);
  const auto found = std::ranges::find(agents, agent);
  if (found == agents.end()) return std::nullopt;
  return static_cast<int>(found - agents.begin());
}

std::string Output::tag() const {
  return spawn == 0 ? std::to_string(rank) : fmt::format("{}.{}", spawn, rank);
}

int Output::writer() const {
  return static_cast<int>((int64_t{spawn} * max_ranks + rank) % INT_MAX);
}

Frame encode(Output output) {
  WireWriter trailer(output.bytes);
  trailer.write(output.rank);
  trailer.write(output.stream);
  trailer.write(output.spawn);
  return {Output::type, 0, std::move(output.bytes)};
}

Output take_output(Frame frame) {
  const size_t size = frame.body.size() - std::min(frame.body.size(), Output::trailer_bytes);
  WireReader trailer(std::string_view(frame.body).substr(size));
  Output output;
  trailer.read(output.rank);
  trailer.read(output.stream);
  trailer.read(output.spawn);
  frame.body.resize(size);
  output.bytes = std::move(frame.body);
  return output;
}

}  // namespace xrun
