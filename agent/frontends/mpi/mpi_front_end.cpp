#include "agent/frontends/mpi/mpi_front_end.hpp"

#include <algorithm>
#include <list>

#include "agent/frontends/mpi/mpi_variables.hpp"
#include "agent/frontends/mpi/pmi2.hpp"
#include "agent/frontends/mpi/pmi_world.hpp"
#include "agent/frontends/mpi/pmix_world.hpp"
#include "agent/frontends/mpi/subprocess_watch.hpp"
#include "common/error.hpp"
#include "common/net/tcp_peer.hpp"
#include "rendezvous/net/acceptor.hpp"

namespace xrun {
namespace {

class MpiFrontEnd : public FrontEnd {
 public:
  MpiFrontEnd(const Context& context, MpiFences& fences);

  void describe(int rank, Environment& environment) override;
  bool receive(const Frame& frame) override;
  void ranks_prepared(const std::vector<CpuList>& cpus, const Environment& first) override;
  void rank_ended(int rank) override;
  bool is_busy() const override;

 private:
  struct Newcomer {
    std::unique_ptr<ByteStream> stream;
    std::string received;
    bool is_greeted = false;
  };
  using NewcomerPlace = std::list<Newcomer>::iterator;

  void greet(Fd socket);
  void hear(NewcomerPlace newcomer, std::string_view bytes);
  void admit(const Caller& caller, Newcomer newcomer);
  const MpiWorld* world_of_other_process(int rank, int socket);
  void release(FenceRelease release);
  MpiWorld& world(int number, MpiProtocol protocol);

  MpiNode node_;
  std::map<int, int> connections_of_rank_;
  std::list<Newcomer> newcomers_;
  std::map<int, std::unique_ptr<MpiWorld>> worlds_;
  std::multimap<int, SubprocessWatch> watches_;  // by the world that has yet to form
  bool mapping_fits_in_full_ = pmi1_mapping_fits_in_full(node_.launch.rank_map);
  std::optional<Acceptor> acceptor_;
  int port_ = 0;
};

MpiFrontEnd::MpiFrontEnd(const Context& context, MpiFences& fences)
    : node_{context, fences, namespace_of(job_name(context.launch), context.launch.spawn)} {
  for (const int rank : node_.ranks()) connections_of_rank_[rank] = 0;
  fences.on_release(std::bind_front(&MpiFrontEnd::release, this));
  if (!context.launch.serves_mpi) return;
  Fd listener;
  try {
    listener = listen_tcp(IpAddress::loopback(), {});
  } catch (const Error&) {
    return;  // other programs need no loopback, and MPI's will fail to connect to port 0
  }
  acceptor_.emplace(
      node_.loop, std::move(listener), std::bind_front(&MpiFrontEnd::greet, this), [this] {
        node_.to_parent(
            encode(Failure{exit_status::own_failure,
                           node_.host() + ": cannot accept an MPI rank: " + errno_text(EMFILE)}));
      });
  port_ = acceptor_->port();
}

void MpiFrontEnd::describe(int rank, Environment& environment) {
  if (!node_.launch.serves_mpi) return;
  describe_to_mpi(node_.map, rank, node_.world_name, port_, environment);
  environment["PMIX_HOSTNAME"] = node_.host();
  // Intel MPI then compares host names.
  if (!mapping_fits_in_full_) environment["I_MPI_NODEMAP_ALGORITHM"] = "pmi_alltoall";
  environment["OMPI_COMM_WORLD_NODE_RANK"] =
      std::to_string(node_.slots[node_.map.local_rank(rank)]);
  // Open MPI 4 takes JAX's OMPI_MCA_orte_hnp_uri to mean mpirun, and then connects to another world
  // only if it has been given a name server. It never looks at the value.
  environment.try_emplace("OMPI_MCA_pmix_server_uri", "xrun");
  if (node_.launch.spawn > 0) environment["PMI_SPAWNED"] = "1";
}

void MpiFrontEnd::ranks_prepared(const std::vector<CpuList>& cpus, const Environment& first) {
  node_.cpus = cpus;
  node_.rank_environment = first;
}

void MpiFrontEnd::greet(Fd socket) {
  if (!tcp_peer_is_same_user(socket.get())) return;
  const auto newcomer = newcomers_.emplace(newcomers_.end());
  newcomer->stream = std::make_unique<ByteStream>(node_.loop, std::move(socket));
  newcomer->stream->receive(std::bind_front(&MpiFrontEnd::hear, this, newcomer),
                            [this, newcomer] { newcomers_.erase(newcomer); });
}

void MpiFrontEnd::hear(NewcomerPlace newcomer, std::string_view bytes) {
  newcomer->received += bytes;
  if (awaits_pmi2_greeting(newcomer->received) && !std::exchange(newcomer->is_greeted, true))
    newcomer->stream->send(pmi2_greeting);
  std::optional<Caller> caller;
  try {
    caller = identify_caller(newcomer->received, node_.world_name);
    if (!caller) return;
    if (!connections_of_rank_.contains(caller->rank)) {
      throw ProtocolError(fmt::format("rank {} does not belong here", caller->rank));
    }
  } catch (const ProtocolError& error) {
    newcomers_.erase(newcomer);
    return node_.to_parent(
        encode(Notice{"mpi stranger", fmt::format("{}: refused a caller on MPI's port: {}",
                                                  node_.host(), error.what())}));
  }
  Newcomer known = std::move(*newcomer);
  newcomers_.erase(newcomer);
  if (node_.ended_ranks.contains(caller->rank)) return;  // it is about to be killed
  admit(*caller, std::move(known));
}

void MpiFrontEnd::admit(const Caller& caller, Newcomer newcomer) {
  const MpiWorld* earlier = world_of_other_process(caller.rank, newcomer.stream->socket());
  const int number = connections_of_rank_[caller.rank]++;
  MpiWorld& joined = world(number, caller.protocol);
  if (earlier != nullptr || !watches_.contains(number)) {
    watches_.emplace(std::piecewise_construct, std::forward_as_tuple(number),
                     std::forward_as_tuple(node_, caller.rank, joined, earlier));
  }
  joined.admit(caller, std::move(newcomer.stream), newcomer.received);
}

// A world that the rank is still in. MPICH keeps a finished session's connection open, as does a
// process that has called exec, so a process's new connection settles its old ones.
const MpiWorld* MpiFrontEnd::world_of_other_process(int rank, int socket) {
  const MpiWorld* found = nullptr;
  for (const auto& [number, earlier] : worlds_) {
    if (!earlier->is_using(rank)) continue;
    const std::optional<ProcessFacts> member = earlier->process_of(rank);
    if (member && tcp_peer_is_process(socket, member->pid)) {
      earlier->count_as_finalized(rank);
    } else if (found == nullptr) {
      found = earlier.get();
    }
  }
  return found;
}

void MpiFrontEnd::release(FenceRelease release) {
  const int number = release.fence.scope.mpi_world();
  while (const auto watch = watches_.extract(number)) watch.mapped().world_formed();
  const auto found = worlds_.find(number);
  if (found != worlds_.end()) found->second->release(std::move(release));
}

MpiWorld& MpiFrontEnd::world(int number, MpiProtocol protocol) {
  std::unique_ptr<MpiWorld>& found = worlds_[number];
  if (found) return *found;
  if (protocol == MpiProtocol::pmix) return *(found = std::make_unique<PmixWorld>(node_, number));
  return *(found = std::make_unique<PmiWorld>(node_, number));
}

bool MpiFrontEnd::receive(const Frame& frame) {
  if (frame.type == MpiReply::type) {
    const auto reply = decode<MpiReply>(frame);
    worlds_.at(reply.caller.turn)->take_reply(reply);
    return true;
  }
  if (frame.type != ModexRequest::type) return false;
  const auto request = decode<ModexRequest>(frame);
  // Another world's ranks can have met only the present program.
  const int latest = worlds_.empty() ? 0 : worlds_.rbegin()->first;
  const int number = request.caller.spawn == node_.launch.spawn ? request.caller.turn : latest;
  if (auto* const owner = dynamic_cast<PmixWorld*>(&world(number, MpiProtocol::pmix))) {
    owner->receive(request);
  } else {
    node_.to_parent(encode(MpiReply{request.caller, MpiReply::Outcome::not_found}));
  }
  return true;
}

bool MpiFrontEnd::is_busy() const {
  return std::ranges::any_of(worlds_,
                             [](const auto& each) { return each.second->has_connections(); });
}

void MpiFrontEnd::rank_ended(int rank) {
  node_.ended_ranks.insert(rank);
  for (const auto& [number, each] : worlds_) each->rank_ended(rank);
}

}  // namespace

std::unique_ptr<FrontEnd> make_mpi_front_end(const FrontEnd::Context& context, MpiFences& fences) {
  return std::make_unique<MpiFrontEnd>(context, fences);
}

}  // namespace xrun
