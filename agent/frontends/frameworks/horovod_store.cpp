#include "agent/frontends/frameworks/horovod_store.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/error.hpp"
#include "rendezvous/store/immediate_store.hpp"

namespace xrun {
namespace {

constexpr ImmediateStore::Limits limits = ImmediateStore::for_horovod;
// It counts towards the longest key, and so sets the longest path.
constexpr std::string_view key_prefix = "horovod";

}  // namespace

HorovodStore::HorovodStore(const Context& context)
    : context_(context),
      store_(Scope::of_horovod(context.launch.attempt), context.node, context.to_parent),
      server_(context.loop, limits.longest_value,
              {.on_request = std::bind_front(&HorovodStore::serve, this),
               .on_stranger =
                   [this] { notify_once("the store for Horovod turned away another user"); }}),
      port_(std::to_string(server_.port())) {}

void HorovodStore::describe(int, Environment& environment) {
  if (environment.try_emplace("HOROVOD_GLOO_RENDEZVOUS_PORT", port_).second) {
    environment["HOROVOD_GLOO_RENDEZVOUS_ADDR"] = IpAddress::loopback().text();
  }
}

// A rank deletes its own addresses once all have connected. It waits for the answer and then joins
// a collective, so no later hvd.init() can find them, and scopes need no emptying.
void HorovodStore::serve(const HttpRequest& request, const HttpServer::Respond& respond) {
  if (std::count(request.target.begin(), request.target.end(), '/') != 2) {
    return respond({400, "the path is not /SCOPE/KEY\n"});
  }
  if (context_.launch.frameworks.horovod_on_mpi && context_.map.size() > 1) {
    refuse_gloo();
    return respond({409, "the job was started with --mpi\n"});
  }
  const std::string key = std::string(key_prefix) + request.target;
  if (key.size() > limits.longest_key) {
    return respond({414, fmt::format("the path is longer than {} bytes\n",
                                     limits.longest_key - key_prefix.size())});
  }
  const auto acknowledge = [this, respond](const StoreReply& answer) {
    if (answer.outcome != StoreReply::Outcome::no_room) return respond({});
    notify_once("the store for Horovod is full");
    respond({507, "the store is full\n"});
  };
  if (request.method == "PUT") {
    check_reachable(request.body);
    return store_.put(key, request.body, acknowledge);
  }
  if (request.method == "DELETE") return store_.erase(key, acknowledge);
  if (request.method != "GET") return respond({501, "use GET, PUT or DELETE\n"});
  store_.get(key, [respond](const StoreReply& answer) {
    respond({answer.value ? 200 : 404, answer.value.value_or("")});
  });
}

// Under --mpi a rank is not told its place in Gloo's terms, and would train as a world of one.
void HorovodStore::refuse_gloo() const {
  context_.to_parent(encode(Failure{
      exit_status::bad_input,
      "the job asks for Horovod's MPI controller, but Horovod is using Gloo, as it does when built "
      "without MPI; give --gloo instead"}));
}

// Gloo's addresses begin with a sockaddr. Its own error would not name the cause or the cure.
void HorovodStore::check_reachable(const std::string& addresses) {
  sockaddr_storage first{};
  if (addresses.copy(reinterpret_cast<char*>(&first), sizeof first) < sizeof first) return;
  const std::optional<IpAddress> address = IpAddress::from(reinterpret_cast<sockaddr*>(&first));
  if (!address || !address->is_loopback() || context_.map.nodes() == 1 ||
      context_.launch.nodes[context_.node].address.is_loopback()) {
    return;
  }
  notify_once(
      fmt::format("Horovod listens on {}, which other nodes cannot reach; if the host's name "
                  "resolves to that, give --gloo",
                  address->text()));
}

void HorovodStore::notify_once(const std::string& text) {
  if (!notices_.insert(text).second) return;
  context_.to_parent(encode(Notice{text, context_.launch.nodes[context_.node].host + ": " + text}));
}

}  // namespace xrun
