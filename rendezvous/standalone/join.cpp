#include "rendezvous/standalone/join.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <list>

#include "rendezvous/client/interruption.hpp"
#include "rendezvous/standalone/server_session.hpp"

namespace xrun::standalone {
namespace {

struct JoinedServer {
  JoinedServer(std::string server, std::shared_ptr<ServerSession> with_server)
      : address(std::move(server)), session(std::move(with_server)) {}

  std::string address;
  std::shared_ptr<ServerSession> session;
  peer::PeerGroup group;
  bool has_failed = false;
};

// Never destroyed, since threads answer for the groups.
struct JoinedServers {
  std::mutex mutex;
  std::list<JoinedServer> all;
};

// A forked child starts afresh, and must not hold its parent's rank.
JoinedServers*& servers_of_this_process() {
  static JoinedServers* servers = [] {
    pthread_atfork(nullptr, nullptr, [] {
      for (JoinedServer& joined : servers_of_this_process()->all) {
        joined.session->close();
        joined.group.close();
      }
      servers_of_this_process() = new JoinedServers;
    });
    return new JoinedServers;
  }();
  return servers;
}

void meet(JoinedServer& joined, const Environment& environment, std::string_view call) {
  const auto give_up = [&](AbortCause cause, const std::string& what_happened) {
    joined.has_failed = true;
    joined.session->give_up(cause, what_happened);
  };
  try {
    joined.session->obtain_rank();
    joined.group.join(environment, joined.session, call);
  } catch (const Interrupted&) {
    give_up(AbortCause::requested, " was interrupted");
    throw;
  } catch (const std::exception& error) {
    give_up(AbortCause::system, fmt::format(": {}", error.what()));
    throw;
  }
}

}  // namespace

peer::JoinResult join_world(const Environment& environment, std::string_view call) {
  const ClientOptions options = ClientOptions::read(environment);
  const Duration timeout = peer::Settings::read(environment).init_timeout;
  JoinedServers& servers = *servers_of_this_process();
  const std::lock_guard lock(servers.mutex);
  for (JoinedServer& joined : servers.all) {
    if (joined.has_failed || joined.address != options.address) continue;
    if (options.rank != any_rank && options.rank != joined.session->rank()) {
      throw std::invalid_argument(
          fmt::format("this process is rank {} at {}, and cannot be rank {} too",
                      joined.session->rank(), joined.address, options.rank));
    }
    return joined.group.open_next_generation();
  }
  auto session = std::make_shared<ServerSession>(options, timeout, call);
  JoinedServer& joined = servers.all.emplace_back(options.address, std::move(session));
  meet(joined, environment, call);
  return joined.group.open_next_generation();
}

}  // namespace xrun::standalone
