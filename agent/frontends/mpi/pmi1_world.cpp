#include "agent/frontends/mpi/pmi1_world.hpp"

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

Pmi1World::Pmi1World(MpiNode& node, int number)
    : MpiWorld(node, number, MpiProtocol::pmi1),
      store_name_(fmt::format("xrun-{}-{}-{}", node.job_id, node.launch.attempt, number)) {
  remove_if_agent_is_killed("/dev/shm/mpich_*" + mpich_infix(store_name_) + "*");
}

void Pmi1World::serve(int rank, std::string_view received) {
  Member& member = members_.at(rank);
  const auto reply = [&member](const std::string& text) {
    member.stream->send(text);
    if (member.stream->unsent() > max_unsent_bytes) throw ProtocolError("replies are not read");
  };
  sessions_.try_emplace(
      rank,
      Pmi1Session::Identity{rank, node_.map.size(), program_of(node_.launch.programs, rank),
                            store_name_},
      store_,
      Pmi1Session::Effects{.reply = reply,
                           .enter_barrier = std::bind_front(&Pmi1World::enter_fence, this, rank),
                           .abort = [this, rank](int code) { abort(rank, code); },
                           .spawn = [this, rank] { refuse_spawn(rank); },
                           .finalize = [&member] { member.finalized = true; }});
  const auto feed = [this, rank](std::string_view bytes) {
    step(rank, [bytes](Pmi1Session& session) { session.feed(bytes); });
  };
  member.stream->receive(feed, [this, rank] { leave(rank); });
  feed(received);
}

void Pmi1World::step(int rank, const std::function<void(Pmi1Session&)>& action) {
  if (!members_.at(rank).stream) return;
  try {
    action(sessions_.at(rank));
  } catch (const ProtocolError& error) {
    end_job(exit_status::own_failure, rank,
            fmt::format("sent a PMI-1 request that xrun cannot serve: {}", error.what()));
    leave(rank);
  }
}

void Pmi1World::on_all(const std::set<int>& nodes_apart) {
  Entries given;
  // Without it, MPICH compares host names.
  std::string mapping = pmi1_process_mapping(as_mpi_should_see(node_.map, nodes_apart));
  if (!mapping.empty()) given["PMI_process_mapping"] = std::move(mapping);
  leave_barrier(std::move(given));
}

void Pmi1World::on_fence_done(Entries entries) {
  if (!init_may_end_in_barrier(node_.rank_environment)) finalize_barrier_.passed(entries);
  leave_barrier(std::move(entries));
}

bool Pmi1World::has_finalized(int rank) const {
  const auto session = sessions_.find(rank);
  return MpiWorld::has_finalized(rank) ||
         (finalize_barrier_.is_latest() && session != sessions_.end() &&
          session->second.may_have_finalized());
}

void Pmi1World::leave_barrier(Entries entries) {
  store_.merge(std::move(entries));
  for (const int rank : node_.ranks()) step(rank, &Pmi1Session::leave_barrier);
}

void Pmi1World::on_over() {
  store_ = {};
  remove_mpich_files(store_name_);
}

}  // namespace xrun
