#include "rendezvous/standalone/join.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <list>

#include "rendezvous/client/interruption.hpp"
#include "rendezvous/standalone/server_session.hpp"

namespace xrun::standalone {
namespace {

struct Visit {
  Visit(std::string server, std::shared_ptr<ServerSession> with_server)
      : address(std::move(server)), session(std::move(with_server)) {}

  std::string address;
  std::shared_ptr<ServerSession> session;
  peer::Member member;
  bool has_failed = false;
};

// Never destroyed, since threads answer for the members.
struct Visits {
  std::mutex mutex;
  std::list<Visit> all;
};

// A forked child starts afresh, and must not hold its parent's rank.
Visits*& visits_of_this_process() {
  static Visits* visits = [] {
    pthread_atfork(nullptr, nullptr, [] {
      for (Visit& visit : visits_of_this_process()->all) {
        visit.session->close();
        visit.member.close();
      }
      visits_of_this_process() = new Visits;
    });
    return new Visits;
  }();
  return visits;
}

void meet(Visit& visit, const Environment& environment, std::string_view call) {
  const auto give_up = [&](AbortCause cause, const std::string& deed) {
    visit.has_failed = true;
    visit.session->give_up(cause, deed);
  };
  try {
    visit.session->take_seat();
    visit.member.join(environment, visit.session, call);
  } catch (const Interrupted&) {
    give_up(AbortCause::requested, " was interrupted");
    throw;
  } catch (const std::exception& error) {
    give_up(AbortCause::system, fmt::format(": {}", error.what()));
    throw;
  }
}

}  // namespace

peer::Membership join_world(const Environment& environment, std::string_view call) {
  const Invitation invitation = Invitation::read(environment);
  const Duration timeout = peer::Settings::read(environment).init_timeout;
  Visits& visits = *visits_of_this_process();
  const std::lock_guard lock(visits.mutex);
  for (Visit& visit : visits.all) {
    if (visit.has_failed || visit.address != invitation.address) continue;
    if (invitation.rank != any_rank && invitation.rank != visit.session->rank()) {
      throw std::invalid_argument(
          fmt::format("this process is rank {} at {}, and cannot be rank {} too",
                      visit.session->rank(), visit.address, invitation.rank));
    }
    return visit.member.open_next_generation();
  }
  auto session = std::make_shared<ServerSession>(invitation, timeout, call);
  Visit& visit = visits.all.emplace_back(invitation.address, std::move(session));
  meet(visit, environment, call);
  return visit.member.open_next_generation();
}

}  // namespace xrun::standalone
