#include "agent/frontends/mpi/pmi_world.hpp"

#include <algorithm>
#include <filesystem>

#include "agent/process/guardian.hpp"
#include "common/error.hpp"

namespace xrun {
namespace {

// Requests and replies take turns, so only a rank that never reads gets this far behind.
constexpr size_t max_unsent_bytes = size_t{1} << 20;

// Gives each rank that cannot share memory a node of its own.
RankMap as_mpi_should_see(const RankMap& map, const std::set<int>& nodes_apart) {
  std::vector<int> node_of(map.size());
  for (int rank = 0, nodes = 0; rank < map.size(); ++rank) {
    const int node = map.node_of(rank);
    const int first = nodes_apart.contains(node) ? rank : map.ranks_on(node).front();
    node_of[rank] = first == rank ? nodes++ : node_of[first];
  }
  return RankMap(std::move(node_of));
}

// MPICH 5 names its files after the store's FNV-1a hash, and removes them only in MPI_Finalize.
std::string mpich_infix(std::string_view store_name) {
  uint32_t hash = 2166136261;
  for (const char byte : store_name) hash = (hash ^ static_cast<uint8_t>(byte)) * 16777619;
  return fmt::format("_{:x}_", hash);
}

std::string mpich_pattern(std::string_view store_name) {
  return "/dev/shm/mpich_*" + mpich_infix(store_name) + "*";
}

void remove_mpich_files(std::string_view store_name) {
  const std::string infix = mpich_infix(store_name);
  std::error_code error;
  for (std::filesystem::directory_iterator file("/dev/shm", error), end; file != end;
       file.increment(error)) {
    const std::string name = file->path().filename();
    if (name.starts_with("mpich_") && name.find(infix) != std::string::npos) {
      std::filesystem::remove(file->path(), error);
    }
  }
}

// That one would look just like MPI_Finalize's. The setting has several prefixes.
bool init_may_end_in_barrier(const Environment& environment) {
  return std::ranges::any_of(environment, [](const auto& variable) {
    return variable.first.ends_with("_INIT_SKIP_PMI_BARRIER");
  });
}

}  // namespace

PmiWorld::PmiWorld(MpiNode& node, int number)
    : MpiWorld(node, number, MpiProtocol::pmi),
      store_name_(fmt::format("xrun-{}-{}-{}", node.job_id, node.launch.attempt, number)) {
  if (node.launch.spawn > 0) store_name_ += fmt::format("-{}", node.launch.spawn);
  remove_if_agent_is_killed(mpich_pattern(store_name_));
}

void PmiWorld::serve(const Caller& caller, std::string_view received) {
  const int rank = caller.rank;
  Member& member = members_.at(rank);
  const auto reply = [&member](const std::string& text) {
    if (!member.stream) return;  // it left while it waited for a node's attribute
    member.stream->send(text);
    if (member.stream->unsent() > max_unsent_bytes) throw ProtocolError("replies are not read");
  };
  PmiSession::Identity identity{.rank = rank,
                                .size = node_.map.size(),
                                .program = program_of(node_.launch.programs, rank),
                                .store_name = store_name_,
                                .universe_size = node_.launch.universe_size,
                                .caller = caller_for(rank)};
  PmiSession::Effects effects{.reply = reply,
                              .enter_barrier = std::bind_front(&PmiWorld::enter_fence, this, rank),
                              .abort = [this, rank](int code) { abort(rank, code); },
                              .spawn = std::bind_front(&PmiWorld::ask_to_spawn, this),
                              .finalize = [&member] { member.finalized = true; },
                              .ask_root = node_.to_parent};
  if (caller.version == 2) {
    sessions_[rank] =
        std::make_unique<Pmi2Session>(std::move(identity), store_, attributes_, std::move(effects));
  } else {
    sessions_[rank] =
        std::make_unique<Pmi1Session>(std::move(identity), store_, std::move(effects));
  }
  const auto feed = [this, rank](std::string_view bytes) {
    step(rank, [bytes](PmiSession& session) { session.feed(bytes); });
  };
  member.stream->receive(feed, [this, rank] { part_with(rank); });
  feed(received);
}

void PmiWorld::step(int rank, const std::function<void(PmiSession&)>& action) {
  if (!members_.at(rank).stream) return;
  try {
    action(*sessions_.at(rank));
  } catch (const ProtocolError& error) {
    const bool is_pmi2 = dynamic_cast<Pmi2Session*>(sessions_.at(rank).get()) != nullptr;
    end_job(exit_status::own_failure, rank,
            fmt::format("sent a PMI-{} request that xrun cannot serve: {}", is_pmi2 ? 2 : 1,
                        error.what()));
    leave(rank);
  }
  end_hopeless_waits();
}

void PmiWorld::part_with(int rank) {
  leave(rank);
  end_hopeless_waits();
}

// One at a time, since the rank that goes on may put what another waits for.
void PmiWorld::end_hopeless_waits() {
  while (!attributes_.waiting.empty()) {
    const int waiter = attributes_.waiting.begin()->first;
    const auto can_put = [&](const auto& each) {
      const auto& [rank, member] = each;
      // A later fence would wait for the waiter.
      return member.stream && !member.finalized && !attributes_.waiting.contains(rank) &&
             member.last_fence <= members_.at(waiter).last_fence;
    };
    if (std::ranges::any_of(members_, can_put)) return;
    Pmi2Session* const session = attributes_.waiting.extract(waiter).mapped();
    step(waiter, [session](PmiSession&) { session->answer_wait(); });
  }
}

void PmiWorld::take_reply(const MpiReply& reply) {
  step(reply.caller.rank, [&](PmiSession& session) { session.take_reply(reply); });
}

void PmiWorld::on_all(const std::set<int>& nodes_apart) {
  Entries given = node_.launch.from_parent;
  // Without it, MPICH compares host names.
  std::string mapping = pmi1_process_mapping(as_mpi_should_see(node_.map, nodes_apart));
  if (!mapping.empty()) given["PMI_process_mapping"] = std::move(mapping);
  leave_barrier(std::move(given));
}

void PmiWorld::on_fence_done(Entries entries) {
  if (!init_may_end_in_barrier(node_.rank_environment)) finalize_barrier_.passed(entries);
  leave_barrier(std::move(entries));
}

bool PmiWorld::has_finalized(int rank) const {
  const auto session = sessions_.find(rank);
  return MpiWorld::has_finalized(rank) ||
         (finalize_barrier_.is_latest() && session != sessions_.end() &&
          session->second->may_have_finalized());
}

void PmiWorld::leave_barrier(Entries entries) {
  store_.merge(std::move(entries));
  for (const int rank : node_.ranks()) step(rank, &PmiSession::leave_barrier);
}

void PmiWorld::on_over() {
  store_ = {};
  remove_mpich_files(store_name_);
  note_removal(mpich_pattern(store_name_));
}

}  // namespace xrun
