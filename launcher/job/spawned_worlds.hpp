#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/job/job_state.hpp"
#include "launcher/mpi/mpi_services.hpp"
#include "launcher/mpi/spawn_plan.hpp"
#include "rendezvous/protocol/spawn_messages.hpp"
#include "rendezvous/store/store_server.hpp"

namespace xrun {

// What came of starting agents on more hosts.
struct NewAgents {
  std::optional<Diagnostic> failure;
  std::vector<AgentId> agents;
  std::vector<NodeAddress> addresses;
  std::optional<NodeAddress> address_of_first_host;  // as the new ones reach it
};

// Serves MPI_Comm_spawn in one attempt. Each world is a job in small, with its own plan, blame and
// stores, on the agents that are there or on new ones. It owns no socket or clock.
class SpawnedWorlds {
 public:
  using OnNewAgents = std::function<void(const NewAgents&)>;

  // What the job around it does. It outlives the attempts.
  struct Effects {
    std::function<void(SpawnFrame)> to_agent;
    // It calls back later, unless a Stop comes first.
    std::function<void(const Plan& job, const std::vector<Host>&, OnNewAgents)> start_agents;
    std::function<void(const Plan&)> on_spawn;
    std::string job_id;
  };

  // What the references name outlives this.
  struct Context {
    const Options& options;
    const std::vector<Host>& idle_hosts;
    const Effects& effects;
    RootEffects root;
    std::function<RootEffects::After()> make_timers;
    JobState& first;
    std::shared_ptr<WorldFamily> family;
    StoreServer::ToNode to_first_world;
    std::function<void(JobState&, const Frame&)> take_failure;
  };

  explicit SpawnedWorlds(Context context);

  // False if the frame is the first world's own business. Throws ProtocolError.
  bool receive(const Frame& frame);
  void first_worlds_rank_ended(int rank);

  // Of those that have ranks, or had a moment ago.
  std::vector<JobState*> states();

 private:
  struct World {
    World(SpawnPlan planned, const RootEffects& effects, std::shared_ptr<WorldFamily> family,
          StoreServer::ToNode to_node);

    Plan plan;
    std::vector<int> places;  // in the table, of each node
    JobState state;
    StoreServer store;
    std::optional<SpawnRequest> unanswered;  // until all ranks have called MPI_Init
    std::set<int> ranks_with_slots;
    bool is_abandoned = false;
    int nodes_left = plan.ranks.nodes();
  };

  struct Waiting {
    SpawnRequest request;
    std::optional<SpawnOrder> order;
    bool waits_for_slots = false;
    bool has_waited = false;
  };

  std::optional<WorldView> find_world(int spawn);
  void to_node(int spawn, int node, const Frame& frame);
  void to_world(const World& world, const Frame& frame);

  void take_request(SpawnRequest request);
  void make_roster();
  void serve_requests();
  bool try_to_serve(Waiting& waiting);
  SpawnOrder read_order(const SpawnRequest& request);
  void wait_for_slots(Waiting& waiting);
  void start_agents(const std::vector<int>& places);
  void check_interface(const SpawnRequest& request, const NodeAddress& proved) const;
  void launch(SpawnRequest request, SpawnPlan&& planned);
  void refuse(const SpawnRequest& request, const Diagnostic& reason);

  void from_world(World& world, const Frame& frame);
  void from_state(int spawn, const Frame& frame);
  void free_slot(World& world, int rank);
  void free_first_worlds_slot(int rank);
  void abandon(World& world, const Failure& failure);
  void finish(World& world);
  void count_spawns(int change);

  Context context_;
  MpiServices services_;
  std::optional<SlotTable> slots_;  // from the first request on, and agents are held from then
  std::deque<Waiting> queue_;
  std::map<int, World> worlds_;
  std::set<std::string> remarks_;
  uint64_t requests_served_ = 0;
  int last_spawn_ = 0;
  bool awaits_agents_ = false;
};

}  // namespace xrun
