#include "agent/rank_server.hpp"

#include "common/os/random.hpp"
#include "rendezvous/protocol/driver_message.hpp"

namespace xrun {

RankServer::RankServer(const EventLoop& loop, Welcome welcome, int node,
                       const std::vector<int>& local_ranks, int children, SendFrame to_parent,
                       std::function<void(int rank)> on_join, Callback on_out_of_descriptors)
    : loop_(loop),
      socket_name_("xrun-agent-" + random_hex(24)),
      attempt_(welcome.scope.attempt),
      node_(node),
      to_parent_(to_parent),
      rendezvous_(std::move(welcome), node, local_ranks, children,
                  {std::move(to_parent),
                   [this](RankSessions::Id id, const Frame& frame) { clients_.at(id).send(frame); },
                   std::move(on_join)}),
      acceptor_(
          loop, listen_local(socket_name_), [this](Fd socket) { admit(std::move(socket)); },
          std::move(on_out_of_descriptors)) {}

std::map<RankSessions::Id, pid_t> RankServer::client_processes() const {
  std::map<RankSessions::Id, pid_t> processes;
  for (const auto& [id, link] : clients_) processes[id] = pid_of_peer(link.socket());
  return processes;
}

void RankServer::admit(Fd socket) {
  if (!peer_is_same_user(socket.get())) return;
  const RankSessions::Id id = ++last_client_;
  Link& link = clients_.try_emplace(id, loop_, std::move(socket)).first->second;
  link.receive([this, id](const Frame& frame) { receive(id, frame); },
               [this, id](const std::string&) {
                 clients_.erase(id);
                 rendezvous_.sessions().closed(id);
               });
}

void RankServer::receive(RankSessions::Id id, const Frame& frame) {
  if (frame.type != DriverMessage::type) return rendezvous_.sessions().receive(id, frame);
  to_parent_(encode(DriverMessage{attempt_, node_, id, decode<DriverMessage>(frame).bytes}));
}

bool RankServer::deliver(const Frame& frame) {
  if (frame.type != DriverMessage::type) return rendezvous_.from_root(frame);
  const auto client = clients_.find(decode<DriverMessage>(frame).connection);
  if (client != clients_.end()) client->second.send(frame);
  return true;
}

}  // namespace xrun
