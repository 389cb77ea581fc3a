// The calls of xrun/rendezvous.h.
#include <xrun/rendezvous.h>

#include <cmath>

#include "rendezvous/standalone/server.hpp"
#include "worker_lib/api/boundary.hpp"
#include "worker_lib/api/rendezvous_handle.hpp"
#include "worker_lib/core/fork_guard.hpp"

using namespace xrun;
using namespace xrun::worker;

struct xrun_rendezvous {
  explicit xrun_rendezvous(const Environment& environment) : handle(environment) {}

  RendezvousHandle handle;
  ForkGuard fork_guard{[this] { handle.disown(); }};
  std::vector<std::string> lent;  // what the caller's blobs point into

  xrun_blob lend(std::optional<std::string> value) {
    lent.clear();
    if (!value) return {};
    const std::string& kept = lent.emplace_back(std::move(*value));
    return {kept.c_str(), kept.size()};
  }
};

struct xrun_rendezvous_server {
  standalone::ServerThread thread;
};

namespace {

template <typename Handle>
auto& opened(Handle* rendezvous) {
  if (rendezvous == nullptr) refuse("the rendezvous is null");
  if (rendezvous->handle.is_disowned()) {
    refuse("a forked child cannot use its parent's rendezvous");
  }
  return rendezvous->handle;
}

template <typename Fact>
int fact_of_rendezvous(const xrun_rendezvous* rendezvous, Fact fact) {
  return rendezvous == nullptr ? -1 : std::invoke(fact, rendezvous->handle.world());
}

std::string key_from(const char* key) {
  if (key == nullptr) refuse("the key is null");
  if (strnlen(key, XRUN_MAX_KEY_BYTES + 1) > XRUN_MAX_KEY_BYTES) {
    refuse("a key has at most {} bytes", XRUN_MAX_KEY_BYTES);
  }
  return key;
}

std::string bytes_from(const void* data, size_t size, const char* name,
                       size_t limit = XRUN_MAX_VALUE_BYTES) {
  if (size > limit) refuse("{} has {} bytes, but the limit is {}", name, size, limit);
  if (size == 0) return {};
  if (data == nullptr) refuse("{} is null", name);
  return {static_cast<const char*>(data), size};
}

}  // namespace

xrun_status xrun_rendezvous_open(const xrun_rendezvous_options* options_or_null,
                                 xrun_rendezvous** rendezvous) {
  return guarded(__func__, [&] {
    if (rendezvous == nullptr) refuse("there is nowhere to put the rendezvous");
    *rendezvous = nullptr;
    const std::vector<Fd> placeholders = occupy_standard_descriptors();
    *rendezvous = new xrun_rendezvous(environment_with(options_or_null));
  });
}

xrun_status xrun_rendezvous_close(xrun_rendezvous* rendezvous) {
  delete rendezvous;
  return XRUN_OK;
}

xrun_status xrun_rendezvous_abort(xrun_rendezvous* rendezvous, const char* reason) {
  return guarded(__func__, [&] { opened(rendezvous).abort(reason ? reason : "no reason given"); });
}

int xrun_rendezvous_rank(const xrun_rendezvous* rendezvous) {
  return fact_of_rendezvous(rendezvous, &World::rank);
}
int xrun_rendezvous_size(const xrun_rendezvous* rendezvous) {
  return fact_of_rendezvous(rendezvous, &World::size);
}
int xrun_rendezvous_local_rank(const xrun_rendezvous* rendezvous) {
  return fact_of_rendezvous(rendezvous, &World::local_rank);
}
int xrun_rendezvous_local_size(const xrun_rendezvous* rendezvous) {
  return fact_of_rendezvous(rendezvous, &World::local_size);
}
int xrun_rendezvous_node_rank(const xrun_rendezvous* rendezvous) {
  return fact_of_rendezvous(rendezvous, &World::node);
}
int xrun_rendezvous_num_nodes(const xrun_rendezvous* rendezvous) {
  return fact_of_rendezvous(rendezvous, &World::nodes);
}

xrun_status xrun_rendezvous_peer(const xrun_rendezvous* rendezvous, int rank, xrun_peer* peer) {
  return guarded(__func__, [&] {
    const RankMap& map = opened(rendezvous).world().map;
    require_rank(rank, map.size());
    require_sized(peer, "peer", "XRUN_PEER_INIT");
    const RendezvousHandle::Node& node = rendezvous->handle.node_of(rank);
    write_sized<xrun_peer>({0, map.node_of(rank), map.local_rank(rank), node.host.c_str(),
                            node.address.c_str(), node.interface.c_str()},
                           peer);
  });
}

xrun_status xrun_rendezvous_put(xrun_rendezvous* rendezvous, const char* key, const void* value,
                                size_t size) {
  return guarded(__func__, [&] {
    opened(rendezvous).put(key_from(key), bytes_from(value, size, "the value"));
  });
}

xrun_status xrun_rendezvous_get(xrun_rendezvous* rendezvous, const char* key,
                                double timeout_seconds, xrun_blob* value) {
  return guarded(__func__, [&] {
    RendezvousHandle& handle = opened(rendezvous);
    if (value == nullptr) refuse("there is nowhere to put the value");
    if (std::isnan(timeout_seconds)) refuse("the timeout is not a number");
    std::optional<Duration> timeout;
    if (timeout_seconds >= 0) timeout = duration_of(timeout_seconds);
    *value = rendezvous->lend(handle.get(key_from(key), timeout));
  });
}

xrun_status xrun_rendezvous_add(xrun_rendezvous* rendezvous, const char* key, int64_t amount,
                                int64_t* sum_or_null) {
  return guarded(__func__, [&] {
    const int64_t sum = opened(rendezvous).add(key_from(key), amount);
    if (sum_or_null != nullptr) *sum_or_null = sum;
  });
}

xrun_status xrun_rendezvous_compare_and_set(xrun_rendezvous* rendezvous, const char* key,
                                            const void* expected_or_null, size_t expected_size,
                                            const void* desired, size_t desired_size, int* was_set,
                                            xrun_blob* now_or_null) {
  return guarded(__func__, [&] {
    RendezvousHandle& handle = opened(rendezvous);
    if (was_set == nullptr) refuse("was_set is null");
    std::optional<std::string> expected;
    if (expected_or_null != nullptr || expected_size > 0) {
      expected = bytes_from(expected_or_null, expected_size, "the expected value");
    }
    auto [is_set, now] = handle.compare_and_set(
        key_from(key), std::move(expected), bytes_from(desired, desired_size, "the desired value"));
    *was_set = is_set ? 1 : 0;
    if (now_or_null != nullptr) *now_or_null = rendezvous->lend(std::move(now));
  });
}

xrun_status xrun_rendezvous_fence(xrun_rendezvous* rendezvous) {
  return guarded(__func__, [&] { opened(rendezvous).fence(); });
}

xrun_status xrun_rendezvous_allgather(xrun_rendezvous* rendezvous, const void* blob, size_t size,
                                      xrun_blob* all) {
  return guarded(__func__, [&] {
    RendezvousHandle& handle = opened(rendezvous);
    if (all == nullptr) refuse("there is nowhere to put the blobs");
    const size_t limit = XRUN_MAX_ALLGATHER_BYTES / handle.world().size();
    rendezvous->lent = handle.allgather(bytes_from(blob, size, "the blob", limit));
    for (const std::string& kept : rendezvous->lent) *all++ = {kept.c_str(), kept.size()};
  });
}

xrun_status xrun_rendezvous_server_start(const char* address, const char* key_file, int ranks,
                                         xrun_rendezvous_server** server) {
  return guarded(__func__, [&] {
    if (server == nullptr) refuse("there is nowhere to put the server");
    *server = nullptr;
    if (address == nullptr) refuse("the address is null");
    if (key_file == nullptr) refuse("the key file is null");
    const std::vector<Fd> placeholders = occupy_standard_descriptors();
    *server = new xrun_rendezvous_server{standalone::ServerThread({address, key_file, ranks})};
  });
}

int xrun_rendezvous_server_port(const xrun_rendezvous_server* server) {
  return server == nullptr ? -1 : server->thread.port();
}

xrun_status xrun_rendezvous_server_stop(xrun_rendezvous_server* server) {
  delete server;
  return XRUN_OK;
}
