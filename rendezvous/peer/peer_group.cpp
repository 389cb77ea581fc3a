#include "rendezvous/peer/peer_group.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "common/error.hpp"
#include "common/os/background_thread.hpp"
#include "common/os/process.hpp"
#include "common/os/shared_library.hpp"
#include "common/text/text.hpp"
#include "rendezvous/client/interruption.hpp"
#include "rendezvous/net/address_choice.hpp"
#include "rendezvous/peer/peer_rendezvous.hpp"

namespace xrun::peer {
namespace {

constexpr Duration longest_proof = 20s;

void start_answering(int listener, Mailbox& mailbox, const Secrets& secrets) {
  // The thread's code must outlast any dlclose.
  dlopen(file_holding(reinterpret_cast<void*>(&make_secrets)).c_str(),
         RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  start_thread([listener, &mailbox, secrets] {
    serve_requests(listener, secrets, [&mailbox](std::string_view message) {
      return to_bytes(mailbox.take(from_bytes<PeerMessage>(message)));
    });
  }).detach();
}

Fd listen_for_peers(bool is_on_one_node, PortRange ports) {
  try {
    return listen_tcp(is_on_one_node ? std::optional(IpAddress::loopback()) : std::nullopt, ports);
  } catch (const Error&) {
    if (ports.first == 0) throw;
    fail("no port of XRUN_OPT_PORT_RANGE={}-{} is free", ports.first, ports.last);
  }
}

std::vector<Interface> list_candidates(const PeerInfo& info) {
  if (info.is_on_one_node) return {loopback_interface()};
  const std::vector<Interface> all = list_interfaces();
  std::vector<Interface> candidates = select_interfaces(all, info.settings.nics);
  if (!candidates.empty()) return candidates;
  fail("no interface of {} matches XRUN_OPT_NIC={}; it has {}", info.host,
       join(info.settings.nics, ","), describe(all));
}

Duration time_to_prove(const Settings& settings) {
  return settings.init_timeout > 0s ? std::min(settings.init_timeout, longest_proof)
                                    : longest_proof;
}

std::string proofs_key(int prober, int target) { return fmt::format("{}>{}", prober, target); }

// Each node's first rank probes as an agent would.
void probe(Peers& peers, const PeerTable& table, Rendezvous& rendezvous) {
  const RankMap& map = table.map();
  if (map.local_rank(peers.rank()) != 0) return;
  const int node = map.node_of(peers.rank());
  for (const int target : probe_targets(node, map.nodes())) {
    const std::vector<IpAddress> proved = peers.prove(map.ranks_on(target)[0], Await::runners_up,
                                                      time_to_prove(table.first_on(0).settings));
    rendezvous.put(proofs_key(node, target), to_bytes(proved));
  }
}

std::vector<NodeAddress> choose_proved_addresses(const PeerTable& table, Rendezvous& rendezvous) {
  const int nodes = table.map().nodes();
  std::vector<std::string> hosts(nodes);
  std::vector<std::vector<Candidate>> candidates(nodes);
  for (int node = 0; node < nodes; ++node) {
    hosts[node] = table.first_on(node).host;
    for (const Interface& one : table.first_on(node).candidates) candidates[node].push_back({one});
  }
  for (int node = 0; node < nodes; ++node) {
    for (const int target : probe_targets(node, nodes)) {
      const std::string proofs = rendezvous.get(proofs_key(node, target)).value_or("");
      count_proofs(from_bytes<std::vector<IpAddress>>(proofs), candidates[target]);
    }
  }
  return choose_node_addresses(hosts, candidates);
}

}  // namespace

void PeerGroup::join(const Environment& environment, const std::shared_ptr<Discovery>& discovery,
                     std::string_view call) {
  PeerInfo own{.host = discovery->host(),
               .settings = Settings::read(environment),
               .is_on_one_node = discovery->is_on_one_node(),
               .secrets = make_secrets(),
               .cpus = Devices::allowed_cpus(),
               .gpus = Devices::visible_gpus(environment)};
  if (discovery->size() == 1) {
    gpu_ = PeerTable({&own}).gpu_of(0);
    discovery->confirm();
    return discovery->finish();
  }
  own = reach_rank_0(discovery, std::move(own));
  discovery->confirm();
  exchange_peer_info(own, *discovery, call);
  if (peers_->rank() != 0) return;
  on_exit(
      [](int status, void* self) {
        if (status == 0) static_cast<PeerGroup*>(self)->keep_store_for_others();
      },
      this);
}

JoinResult PeerGroup::open_next_generation() {
  if (!peers_) return {.gpu = gpu_};
  ++welcome_.scope.generation;
  return {std::make_unique<PeerRendezvous>(*peers_, welcome_, "xrun_init"), peers_->rank(), gpu_};
}

// Returns this rank's PeerInfo, completed, once it can reach rank 0.
PeerInfo PeerGroup::reach_rank_0(const std::shared_ptr<Discovery>& discovery, PeerInfo own) {
  const bool is_first = discovery->rank() == 0;
  if (is_first) {
    open_for_peers(*discovery, own);
    discovery->publish(to_bytes(own));
  }
  PeerInfo first = is_first ? own : PeerInfo::read(discovery->fetch());
  if (!is_first) {
    own.settings = first.settings;
    own.is_on_one_node = first.is_on_one_node;
    open_for_peers(*discovery, own);
  }
  peers_.emplace(discovery->rank(), discovery->size(), std::move(first), *mailbox_,
                 [discovery](int rank) { return discovery->host_of(rank); });
  try {
    peers_->prove(0, Await::first_reply, time_to_prove(own.settings));
  } catch (const Error& error) {
    fail("{}{}", error.what(), discovery->doubt_about_info());
  }
  return own;
}

void PeerGroup::open_for_peers(const Discovery& discovery, PeerInfo& info) {
  info.candidates = list_candidates(info);
  listener_ = listen_for_peers(info.is_on_one_node, info.settings.ports);
  info.port = local_port(listener_.get());
  mailbox_.emplace(discovery.rank(), discovery.size());
  start_answering(listener_.get(), *mailbox_, info.secrets);
}

void PeerGroup::exchange_peer_info(const PeerInfo& own, Discovery& discovery,
                                   std::string_view call) {
  Peers& peers = *peers_;
  welcome_ = {.ports = own.settings.ports,
              .init_timeout = own.settings.init_timeout,
              .stall_timeout = own.settings.stall_timeout};
  PeerRendezvous rendezvous(peers, welcome_, call);
  try {
    rendezvous.put(std::to_string(peers.rank()), to_bytes(own));
    rendezvous.fence();
    // Before the next fence, so that no rank is still connected to PMIx when another starts an MPI.
    // The server would take the late disconnection for a loss in that MPI's fence.
    discovery.finish();

    std::vector<const PeerInfo*> infos(peers.size());
    for (int peer = 0; peer < peers.size(); ++peer) infos[peer] = peers.info_of(peer);
    const PeerTable table(std::move(infos));
    probe(peers, table, rendezvous);
    rendezvous.fence();
    welcome_.rank_map = table.map().blocks();
    welcome_.nodes = choose_proved_addresses(table, rendezvous);
    welcome_.cores_to_spare = table.has_cores_to_spare(peers.rank());
    gpu_ = table.gpu_of(peers.rank());
  } catch (const Error& error) {
    rendezvous.give_up(AbortCause::system, error.what());
  } catch (const Interrupted&) {
    rendezvous.report_abort(
        {AbortCause::requested, peers.name({peers.rank()}) + " was interrupted"}, peers.rank());
    throw;
  }
  peers.settle_addresses(welcome_.nodes);
}

// Rank 0 may well be done before the others have read its keys.
void PeerGroup::keep_store_for_others() {
  if (getpid() != process_) return;
  const Uninterrupted at_exit;
  const std::vector<int> scopes = mailbox_->leave_all_stores();
  if (!scopes.empty()) std::fflush(nullptr);
  Deadline deadline(welcome_.init_timeout);
  for (const int scope : scopes) {
    std::vector<int> users(peers_->size() - 1);
    std::iota(users.begin(), users.end(), 1);
    for (Duration pause = 1ms; !deadline.has_expired(); pause = std::min(2 * pause, 500ms)) {
      if (mailbox_->await_decision(scope, std::string(FaultReport::abort_topic), pause)) break;
      const auto deliveries = peers_->deliver(users, {PeerMessage::Kind::absence_query, scope});
      std::vector<int> still;
      for (size_t i = 0; i < users.size(); ++i) {
        if (!deliveries[i].has_left()) still.push_back(users[i]);
      }
      users = std::move(still);
      if (users.empty()) break;
      if (!deadline.should_warn()) continue;
      tell_user(fmt::format("{} has finished, and keeps the store until it is closed by {}",
                            peers_->name({0}), peers_->name(users)));
    }
  }
}

}  // namespace xrun::peer
