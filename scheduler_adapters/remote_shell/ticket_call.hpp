// How an agent gets its ticket when its stdin does not bring it, as under `kubectl exec` without
// -i. It listens, and prints where, with a key for one call. Its stdout leads to the launcher,
// which calls over TLS and hands the ticket over. So no key is in a command line or a file.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rendezvous/net/dialer.hpp"
#include "rendezvous/net/tls.hpp"

namespace xrun {

// The agent's flag that allows this. Its value tells where and how long to listen.
inline constexpr std::string_view ticket_call_flag = "--may-ask-for-ticket";
std::string ticket_call_terms(const Ticket& ticket);

struct ReceivedTicket {
  Ticket ticket;
  Fd source;  // stdin or the call's socket; either ends when the launcher does
};

// The agent's end. Takes the ticket from stdin or from a call, whichever brings it first. Blocks,
// and throws if neither does.
ReceivedTicket await_ticket(std::string_view terms);

// The launcher's end.
class TicketCall {
 public:
  // `on_hopeless` is called if the call fails, unless the agent's stdin may yet bring the ticket.
  TicketCall(const EventLoop& loop, std::string ticket, Callback on_hopeless);

  // The agent's stdout as it comes, with whatever login scripts and wrappers print.
  void take_output(std::string_view bytes);
  // Why the call failed. Empty if it did not, or if the agent has its ticket all the same.
  const std::string& failure() const { return failure_; }
  // Dismisses an agent that has yet to reach the launcher.
  void hang_up();

 private:
  void take_line(std::string_view line);
  void take_request(std::string_view line);
  void take_result(Dialer::Result result);

  EventLoop loop_;
  std::string ticket_;
  Callback on_hopeless_;
  std::string line_;
  bool agent_watches_input_ = false;
  std::string failure_;
  std::optional<JobKey> key_;
  std::optional<Dialer> dialer_;
  std::unique_ptr<Link> link_;
};

}  // namespace xrun
