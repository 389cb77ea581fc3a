#pragma once

#include "agent/frontends/mpi/pmix_server/messages.hpp"
#include "agent/frontends/mpi/world.hpp"
#include "rendezvous/net/link.hpp"

namespace xrun {

// A world of Open MPI's ranks. Its first rank to connect starts a PMIx server, and the agent relays
// each rank's bytes to that.
class PmixWorld : public MpiWorld {
 public:
  PmixWorld(MpiNode& node, int number) : MpiWorld(node, number, MpiProtocol::pmix) {}

  void receive(const ModexRequest& request);
  void take_reply(const MpiReply& reply) override;

 private:
  struct Relay {
    std::string held;  // until the server listens
    std::optional<ByteStream> to_server;
  };

  void serve(const Caller& caller, std::string_view received) override;
  void on_all_local(bool apart) override { start_server(apart); }
  void on_fence_done(Entries entries) override;
  void on_over() override;

  void start_server(bool apart);
  void spawn_server(bool apart, const std::vector<PmixBinding>& bindings);
  void from_server(const Frame& frame);
  void take_event(const PmixEvent& event);
  void lose_server(const std::string& reason);
  void connect(int rank);
  void from_rank(int rank, std::string_view bytes);
  void rank_closed(int rank);

  std::map<int, Relay> relays_;
  bool starting_ = false;
  std::optional<Link> server_;
  int client_version_ = 0;
  int server_port_ = 0;
  std::vector<ModexRequest> early_requests_;
};

}  // namespace xrun
