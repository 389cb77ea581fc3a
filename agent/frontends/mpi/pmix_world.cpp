#include "agent/frontends/mpi/pmix_world.hpp"

#include "agent/process/pmix_process.hpp"
#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// A rank sends only its handshake before it has an answer.
constexpr size_t max_held_bytes = size_t{1} << 20;

// Asks hwloc. MPI runs without the answer too.
std::vector<PmixBinding> describe_bindings(const std::vector<CpuList>& cpus) {
  if (cpus.empty()) return {};
  try {
    std::vector<PmixBinding> bindings;
    for (std::string& locality : locality_strings(cpus)) {
      bindings.push_back({fold_numbers(cpus[bindings.size()]), std::move(locality)});
    }
    return bindings;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void PmixWorld::serve(const Caller& caller, std::string_view received) {
  const int rank = caller.rank;
  client_version_ = caller.version;
  relays_[rank].held = received;
  members_.at(rank).stream->receive(std::bind_front(&PmixWorld::from_rank, this, rank),
                                    [this, rank] { rank_closed(rank); });
  if (server_port_ != 0) return connect(rank);
  if (relays_.size() > 1) return;
  // Older clients wait only 4 s for an answer, so the others are awaited only in containers.
  check_shared_memory([this](SharedMemory memory) {
    if (memory == SharedMemory::of_the_host) start_server(false);
  });
}

void PmixWorld::start_server(bool apart) {
  if (std::exchange(starting_, true)) return;
  in_background([this, apart, cpus = node_.cpus]() -> Callback {
    return [this, apart, bindings = describe_bindings(cpus)] { spawn_server(apart, bindings); };
  });
}

void PmixWorld::spawn_server(bool apart, const std::vector<PmixBinding>& bindings) {
  if (over_) return;
  auto [ours, theirs] = make_socket_pair();
  server_.emplace(node_.loop, std::move(ours));
  server_->receive([this](const Frame& frame) { from_server(frame); },
                   [this](const std::string&) { lose_server("the PMIx server died"); });

  const Environment& environment = node_.rank_environment;
  PmixJob job{.name = job_name(node_.launch),
              .world = layout_of(node_.launch),
              .caller = caller_for(0),
              .universe_size = node_.launch.universe_size,
              .slots = node_.slots,
              .client_version = client_version_,
              .apart = apart,
              .library = lookup(environment, "XRUN_OPT_PMIX_LIBRARY"),
              .temporary_folder = lookup(environment, "TMPDIR").value_or("/tmp"),
              .bindings = bindings};
  server_->send(encode(job));
  for (const ModexRequest& request : std::exchange(early_requests_, {})) receive(request);

  in_background([this, socket = std::make_shared<Fd>(std::move(theirs))]() -> Callback {
    try {
      spawn(pmix_server_process(socket->get()));
      return [] {};
    } catch (const Error& error) {
      return [this, socket, why = std::string(error.what())] {
        lose_server("cannot start the PMIx server: " + why);
      };
    }
  });
}

void PmixWorld::from_server(const Frame& frame) {
  if (frame.type == Failure::type) return lose_server(decode<Failure>(frame).text);
  if (frame.type == PmixEvent::type) return take_event(decode<PmixEvent>(frame));
  if (frame.type == SpawnRequest::type) return ask_to_spawn(decode<SpawnRequest>(frame));
  if (frame.type != PmixFence::type) return node_.to_parent(frame);
  // The server speaks when all of its ranks have arrived or left.
  if (members_.size() < node_.ranks().size()) return;
  Entries entries;
  entries[std::to_string(node_.node)] = decode<PmixFence>(frame).data;
  for (const int rank : node_.ranks()) enter_fence(rank, std::exchange(entries, {}));
}

void PmixWorld::take_event(const PmixEvent& event) {
  switch (event.kind) {
    case PmixEvent::Kind::listening:
      server_port_ = event.number;
      for (const auto& [rank, relay] : relays_) connect(rank);
      return;
    case PmixEvent::Kind::aborted: return abort(event.rank, event.number);
    case PmixEvent::Kind::finalized: members_.at(event.rank).finalized = true; return;
    case PmixEvent::Kind::logged:
      return node_.to_parent(
          encode(Notice{event.text, fmt::format("MPI says in {}:\n{}", node_.name_rank(event.rank),
                                                event.text)}));
    case PmixEvent::Kind::disconnected:
      relays_.at(event.rank).to_server.reset();
      return leave(event.rank);
  }
}

void PmixWorld::on_fence_done(Entries entries) {
  PmixFence all;
  for (const auto& [node, data] : entries) all.data += data;
  if (server_) server_->send(encode(all));
}

void PmixWorld::receive(const ModexRequest& request) {
  if (server_) return server_->send(encode(request));
  if (!over_) return early_requests_.push_back(request);
  node_.to_parent(encode(MpiReply{request.caller, MpiReply::Outcome::not_found}));
}

void PmixWorld::take_reply(const MpiReply& reply) {
  if (server_) server_->send(encode(reply));
}

// The server removes the ranks' files when its link closes.
void PmixWorld::on_over() { server_.reset(); }

// The ranks are left waiting, so that the job's end is not put down to them.
void PmixWorld::lose_server(const std::string& reason) {
  node_.to_parent(encode(Failure{exit_status::own_failure, node_.host() + ": " + reason}));
  server_port_ = 0;
  for (auto& [rank, relay] : relays_) relay.to_server.reset();
}

void PmixWorld::connect(int rank) {
  if (!members_.at(rank).stream) return;
  Fd socket = begin_connect_tcp(IpAddress::loopback(), server_port_);
  if (!socket) return lose_server("cannot reach the PMIx server: " + errno_text(errno));
  Relay& relay = relays_.at(rank);
  ByteStream& to_rank = *members_.at(rank).stream;
  relay.to_server.emplace(node_.loop, std::move(socket));
  relay.to_server->receive([&to_rank](std::string_view bytes) { to_rank.send(bytes); },
                           [this, rank] {
                             server_->send(encode(PmixEvent{PmixEvent::Kind::disconnected, rank}));
                           });
  relay.to_server->send(std::exchange(relay.held, {}));
}

void PmixWorld::from_rank(int rank, std::string_view bytes) {
  Relay& relay = relays_.at(rank);
  if (relay.to_server) return relay.to_server->send(bytes);
  relay.held += bytes;
  if (relay.held.size() > max_held_bytes) leave(rank);
}

// Whether it finalized is known only when the server has read all that it sent.
void PmixWorld::rank_closed(int rank) {
  std::optional<ByteStream>& to_server = relays_.at(rank).to_server;
  if (to_server) return to_server->finish_sending();
  leave(rank);
}

}  // namespace xrun
