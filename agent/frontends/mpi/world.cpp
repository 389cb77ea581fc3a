#include "agent/frontends/mpi/world.hpp"

#include <algorithm>

#include "agent/frontends/mpi/inherited_variables.hpp"
#include "common/error.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {
namespace {

// The keys of the first fence.
constexpr std::string_view apart_prefix = "apart/";
std::string key_of(MpiProtocol protocol) { return protocol == MpiProtocol::pmix ? "pmix" : "pmi1"; }

}  // namespace

std::string MpiNode::name_rank(int rank) const {
  return name_ranks({rank}, {host()}, std::string::npos, launch.spawn);
}

MpiWorld::MpiWorld(MpiNode& node, int number, MpiProtocol protocol)
    : node_(node), number_(number), protocol_(protocol) {}

void MpiWorld::admit(const Caller& caller, std::unique_ptr<ByteStream> stream,
                     std::string_view received) {
  const int rank = caller.rank;
  members_[rank].stream = std::move(stream);
  ++connected_;
  const bool has_pmi_parent = !node_.launch.from_parent.empty();
  if (caller.protocol != protocol_ || (has_pmi_parent && protocol_ == MpiProtocol::pmix)) {
    members_[rank].stream->receive([](std::string_view) {}, [this, rank] { leave(rank); });
    return refuse_mixture();
  }
  serve(caller, received);
  if (members_.size() < node_.ranks().size()) {
    return node_.fences.enter({scope(), 0}, rank, {});
  }
  check_shared_memory(
      [this, rank](SharedMemory memory) { complete(rank, memory == SharedMemory::apart); });
}

void MpiWorld::complete(int last_rank, bool apart) {
  Entries entries{{key_of(protocol_), ""}};
  if (apart) {
    entries[fmt::format("{}{}", apart_prefix, node_.node)];
    node_.to_parent(encode(Notice{
        "mpi apart", node_.host() + ": the ranks' containers keep them from sharing memory, so MPI "
                                    "will treat each as alone on its host and use the network"}));
  }
  node_.fences.enter({scope(), 0}, last_rank, std::move(entries));
  on_all_local(apart);
}

void MpiWorld::release(FenceRelease release) {
  if (over_) return;
  if (release.fence.sequence > 0) return on_fence_done(std::move(release.entries));
  if (release.entries.contains(key_of(MpiProtocol::pmi)) &&
      release.entries.contains(key_of(MpiProtocol::pmix))) {
    return refuse_mixture();
  }
  std::set<int> nodes_apart;
  for (const auto& [key, value] : release.entries) {
    if (key.starts_with(apart_prefix))
      nodes_apart.insert(std::stoi(key.substr(apart_prefix.size())));
  }
  on_all(nodes_apart);
}

void MpiWorld::refuse_mixture() {
  node_.to_parent(encode(Failure{mpi_misuse_status,
                                 "the ranks were built with different MPIs: some speak PMIx, as "
                                 "Open MPI does, and some PMI-1, as MPICH does"}));
}

void MpiWorld::rank_ended(int rank) {
  const auto member = members_.find(rank);
  if (member != members_.end() && member->second.stream) member->second.stream->drain();
  end_if_over();
}

bool MpiWorld::is_using(int rank) const {
  const auto member = members_.find(rank);
  return member != members_.end() && member->second.stream && !has_finalized(rank);
}

std::optional<ProcessFacts> MpiWorld::process_of(int rank) const {
  const std::unique_ptr<ByteStream>& stream = members_.at(rank).stream;
  return stream ? process_at_other_end(stream->socket()) : std::nullopt;
}

void MpiWorld::enter_fence(int rank, Entries entries) {
  node_.fences.enter({scope(), ++members_.at(rank).last_fence}, rank, std::move(entries));
}

void MpiWorld::leave(int rank) {
  Member& member = members_.at(rank);
  if (!member.stream) return;
  member.stream.reset();
  --connected_;
  // Its peers may be waiting for it inside MPI, where nobody can see them.
  if (!has_finalized(rank) && (node_.map.size() > 1 || node_.has_relatives)) {
    node_.to_parent(encode(Abort{scope(), AbortCause::peer_left, rank}));
  }
  end_if_over();
}

void MpiWorld::end_if_over() {
  const auto has_had_its_turn = [this](int rank) {
    return members_.contains(rank) || node_.ended_ranks.contains(rank);
  };
  if (over_ || connected_ > 0 || !std::ranges::all_of(node_.ranks(), has_had_its_turn)) return;
  over_ = true;
  on_over();
}

void MpiWorld::abort(int rank, int code) {
  const int status = code & 0xff;
  end_job(status == 0 && code != 0 ? 1 : status, rank,
          fmt::format("aborted with code {} (MPI_Abort, or a fatal error in MPI)", code), true);
}

void MpiWorld::ask_to_spawn(SpawnRequest request) {
  node_.has_relatives = true;
  const std::string setting = "OMPI_MCA_btl_tcp_if_include";
  const bool is_users =
      node_.launch.forwarded.contains(setting) || node_.launch.forced.contains(setting);
  if (protocol_ == MpiProtocol::pmix && !is_users)
    request.interface = lookup(node_.rank_environment, setting).value_or("");
  for (SpawnRequest::Command& command : request.commands) {
    // Open MPI passes on all its settings, also those that xrun has chosen for this host.
    auto port = command.variables.extract("OMPI_PARENT_PORT");
    std::erase_if(command.variables, [this](const auto& variable) {
      return variable.first.starts_with("OMPI_MCA_") &&
             lookup(node_.rank_environment, variable.first) == variable.second;
    });
    forget_other_mpi_launchers(command.variables, 1);
    command.variables.insert(std::move(port));
  }
  node_.to_parent(encode(request));
}

void MpiWorld::end_job(int status, int rank, std::string_view what_it_did,
                       bool allows_restart) const {
  node_.to_parent(encode(Failure{status, fmt::format("{} {}", node_.name_rank(rank), what_it_did),
                                 allows_restart, rank}));
}

void MpiWorld::check_shared_memory(std::function<void(SharedMemory)> on_answer) {
  const size_t ranks = node_.ranks().size();
  if (ranks == 1) return on_answer(SharedMemory::of_the_host);
  // Open MPI takes a segment for its own if the creator had the same process id, and crashes.
  const bool needs_pids = protocol_ == MpiProtocol::pmix;
  in_background(
      [name = node_.world_name + '\0', ranks, needs_pids, on_answer = std::move(on_answer)] {
        return std::bind_front(on_answer, survey_shared_memory(name, ranks, needs_pids));
      });
}

void MpiWorld::in_background(std::function<Callback()> work) {
  node_.background.run([loop = node_.loop, alive = std::weak_ptr(alive_), work = std::move(work)] {
    loop.post([alive, then = work()] {
      if (!alive.expired()) then();
    });
  });
}

}  // namespace xrun
