#include "agent/frontends/mpi/world.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace xrun {
namespace {

// The keys of the first fence.
constexpr std::string_view apart_prefix = "apart/";
std::string key_of(MpiProtocol protocol) { return protocol == MpiProtocol::pmix ? "pmix" : "pmi1"; }

}  // namespace

MpiWorld::MpiWorld(MpiNode& node, int number, MpiProtocol protocol)
    : node_(node), number_(number), protocol_(protocol) {}

void MpiWorld::admit(const Caller& caller, std::unique_ptr<ByteStream> stream,
                     std::string_view received) {
  const int rank = caller.rank;
  members_[rank].stream = std::move(stream);
  ++connected_;
  if (caller.protocol != protocol_) {
    members_[rank].stream->receive([](std::string_view) {}, [this, rank] { leave(rank); });
    return refuse_mixture();
  }
  serve(rank, received);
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
  if (release.entries.contains(key_of(MpiProtocol::pmi1)) &&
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
  if (!has_finalized(rank) && node_.map.size() > 1) {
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

void MpiWorld::refuse_spawn(int rank) {
  end_job(mpi_misuse_status, rank,
          "called MPI_Comm_spawn, which xrun does not support; start all programs at once, joined "
          "by ':'");
}

void MpiWorld::end_job(int status, int rank, std::string_view what_it_did,
                       bool allows_restart) const {
  node_.to_parent(
      encode(Failure{status, fmt::format("rank {} on {} {}", rank, node_.host(), what_it_did),
                     allows_restart, rank}));
}

void MpiWorld::check_shared_memory(std::function<void(SharedMemory)> on_answer) {
  const size_t ranks = node_.ranks().size();
  if (ranks == 1) return on_answer(SharedMemory::of_the_host);
  // Open MPI takes a segment for its own if the creator had the same process id, and crashes.
  const bool needs_pids = protocol_ == MpiProtocol::pmix;
  in_background([name = node_.world_name, ranks, needs_pids, on_answer = std::move(on_answer)] {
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
