#pragma once

#include <set>

#include "agent/frontends/byte_stream.hpp"
#include "agent/frontends/front_end.hpp"
#include "agent/frontends/mpi/caller.hpp"
#include "agent/inspection/mpi_processes.hpp"
#include "common/os/background_thread.hpp"
#include "rendezvous/protocol/mpi_messages.hpp"
#include "rendezvous/store/mpi_fences.hpp"

namespace xrun {

inline constexpr int mpi_misuse_status = 1;

// What the MPI programs of one world's ranks on one node have in common.
struct MpiNode : FrontEnd::Context {
  MpiFences& fences;
  std::string world_name;
  Environment rank_environment;  // of the first local rank
  std::vector<CpuList> cpus;     // of each local rank; none if no rank is bound
  std::set<int> ended_ranks;
  BackgroundThread background;
  bool has_relatives = launch.spawn > 0;  // it was spawned, or has spawned

  std::span<const int> ranks() const { return map.ranks_on(node); }
  const std::string& host() const { return launch.nodes[node].host; }
  // "rank 2 on node2", "rank 2 of spawn 1 on node2"
  std::string name_rank(int rank) const;
};

// This node's part of one MPI_COMM_WORLD, whatever the protocol. A rank's n-th connection belongs
// to the n-th world, and connecting is its arrival at that world's first fence.
class MpiWorld {
 public:
  MpiWorld(MpiNode& node, int number, MpiProtocol protocol);
  MpiWorld(const MpiWorld&) = delete;
  MpiWorld& operator=(const MpiWorld&) = delete;
  virtual ~MpiWorld() = default;

  // `received` is what has been read from the stream so far.
  void admit(const Caller& caller, std::unique_ptr<ByteStream> stream, std::string_view received);
  void release(FenceRelease release);
  virtual void take_reply(const MpiReply& reply) = 0;
  void rank_ended(int rank);

  bool has_connections() const { return connected_ > 0; }
  bool is_using(int rank) const;
  // The process that made the rank's connection, if it is open and can be seen.
  std::optional<ProcessFacts> process_of(int rank) const;
  void count_as_finalized(int rank) { members_.at(rank).finalized = true; }
  void end_job(int status, int rank, std::string_view what_it_did,
               bool allows_restart = false) const;

 protected:
  struct Member {
    std::unique_ptr<ByteStream> stream;  // null once it has left
    int last_fence = 0;
    bool finalized = false;
  };

  virtual void serve(const Caller& caller, std::string_view received) = 0;
  // Every local rank has connected, and it is known whether they can share memory.
  virtual void on_all_local(bool /*apart*/) {}
  // Every rank of the job has connected. The ranks of `nodes_apart` cannot share memory.
  virtual void on_all(const std::set<int>& /*nodes_apart*/) {}
  virtual void on_fence_done(Entries entries) = 0;
  // No local rank is connected, and none is still to come.
  virtual void on_over() = 0;
  virtual bool has_finalized(int rank) const { return members_.at(rank).finalized; }

  void enter_fence(int rank, Entries entries);
  void leave(int rank);
  void abort(int rank, int code);
  MpiCaller caller_for(int rank) const { return {node_.launch.spawn, node_.node, number_, rank}; }
  void ask_to_spawn(SpawnRequest request);
  void check_shared_memory(std::function<void(SharedMemory)> on_answer);
  // Runs `work` off the loop, and what that returns on the loop if this world still exists.
  void in_background(std::function<Callback()> work);

  MpiNode& node_;
  const int number_;
  std::map<int, Member> members_;
  bool over_ = false;

 private:
  Scope scope() const { return Scope::of_mpi(node_.launch.attempt, number_); }
  void complete(int last_rank, bool apart);
  void refuse_mixture();
  void end_if_over();

  MpiProtocol protocol_;
  size_t connected_ = 0;
  std::shared_ptr<void> alive_ = std::make_shared<char>();
};

}  // namespace xrun
