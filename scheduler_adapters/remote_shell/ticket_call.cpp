#include "scheduler_adapters/remote_shell/ticket_call.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "common/error.hpp"
#include "common/os/random.hpp"
#include "common/text/text.hpp"
#include "rendezvous/net/listener.hpp"
#include "rendezvous/protocol/ticket.hpp"

namespace xrun {
namespace {

// The request is this word, the key, the port, and NAME=ADDRESS for each interface.
constexpr std::string_view request_mark = "xrun-agent-asks-for-ticket";
// A line before the request, if stdin is silent but open.
constexpr std::string_view watching_mark = "xrun-agent-watches-stdin";
// A line after it, if stdin has brought the ticket after all.
constexpr std::string_view withdrawal_mark = "xrun-agent-has-its-ticket";
constexpr size_t longest_ticket = 1 << 20;
constexpr Duration silence_before_asking = 2s;
constexpr size_t longest_request = 64 << 10;
constexpr const char* key_name = "ticket";
constexpr int asking_node = 0;
constexpr Duration asking_tick = 250ms;
constexpr std::string_view advice_on_streams =
    "the remote shell must pass stdin on, as `kubectl exec -i` does, or bring stdout back";

struct Terms {
  PortRange ports;
  bool loopback_only = false;
  Duration timeout{};
};

// An agent must not wait for ever for a launcher that may be gone.
Duration time_to_ask(const Ticket& ticket) {
  return ticket.dial_timeout > 0s ? std::min<Duration>(ticket.dial_timeout, 24h) : 5min;
}

Terms parse_terms(std::string_view text) {
  const std::vector<std::string_view> fields = split(text, ',');
  const auto number = [&](size_t place) {
    const auto value = fields.size() == 4 ? parse_int(fields[place], 0, INT_MAX) : std::nullopt;
    if (!value) fail("version mismatch: this agent cannot read {}", quote(text));
    return *value;
  };
  return {{number(0), number(1)}, number(2) != 0, Duration(number(3))};
}

// Gathers a ticket from stdin, however late and in whatever pieces it comes.
class InputTicket {
 public:
  bool may_come() const { return may_come_; }

  // Gives nothing once stdin has been silent for so long, has ended, or holds something else.
  std::optional<Ticket> await(Duration silence) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    while (may_come_ && TEMP_FAILURE_RETRY(poll(&input, 1, silence.count())) > 0) {
      char buffer[16384];
      const size_t size = read_available(STDIN_FILENO, buffer, sizeof buffer).value_or(0);
      bytes_.append(buffer, size);
      try {
        return parse_ticket(bytes_);
      } catch (const ProtocolError&) {
        may_come_ = size > 0 && bytes_.size() < longest_ticket && may_begin_ticket(bytes_);
      }
    }
    return std::nullopt;
  }

 private:
  bool may_come_ = isatty(STDIN_FILENO) == 0;  // a terminal would garble it
  std::string bytes_;
};

void print_mark(std::string_view mark) { write_all(STDOUT_FILENO, fmt::format("{}\n", mark)); }

bool output_is_discarded() {
  struct stat output {};
  struct stat null {};
  return fstat(STDOUT_FILENO, &output) == 0 && stat("/dev/null", &null) == 0 &&
         S_ISCHR(output.st_mode) && output.st_rdev == null.st_rdev;
}

bool output_has_no_reader() {
  pollfd output{STDOUT_FILENO, 0, 0};
  return poll(&output, 1, 0) > 0;
}

std::string request_line(const std::string& key, int port, bool loopback_only) {
  std::string line = fmt::format("{} {} {}", request_mark, key, port);
  for (const Interface& each : loopback_only ? std::vector{loopback_interface()}
                                             : select_interfaces(list_interfaces(), {})) {
    line += fmt::format(" {}={}", each.name, each.address.text());
  }
  return line + "\n";
}

std::vector<Interface> parse_interfaces(const std::vector<std::string_view>& words) {
  std::vector<Interface> interfaces;
  for (const std::string_view word : words) {
    const size_t equals = word.rfind('=');
    if (const auto address = IpAddress::parse(std::string(word.substr(equals + 1)))) {
      interfaces.push_back({std::string(word.substr(0, equals)), *address});
    }
  }
  return interfaces;
}

ReceivedTicket ask_for_ticket(const Terms& terms, InputTicket& input) {
  const EventLoop loop;
  const std::string secret = random_hex(JobKey::bytes);
  JobKey key(key_name, secret);
  ReceivedTicket received;
  const Listener listener(
      loop, key, asking_node, terms.loopback_only, terms.ports,
      [&](std::unique_ptr<Link>& link, const Frame& first) {
        received = {parse_ticket(first.body), Fd(fcntl(link->socket(), F_DUPFD_CLOEXEC, 0))};
        loop.stop();
      });
  if (input.may_come()) print_mark(watching_mark);
  write_all(STDOUT_FILENO, request_line(secret, listener.port(), terms.loopback_only));

  Timer timer(loop);
  Duration waited{};
  Callback tick = [&] {
    if (std::optional<Ticket> ticket = input.await(0s)) {
      print_mark(withdrawal_mark);
      received = {std::move(*ticket), Fd(STDIN_FILENO)};
      return loop.stop();
    }
    if (waited >= terms.timeout || (!input.may_come() && output_has_no_reader())) {
      fail("got no ticket on stdin, and asked for it on stdout in vain; {}", advice_on_streams);
    }
    waited += asking_tick;
    timer.start(asking_tick, tick);
  };
  timer.start(0ms, tick);
  loop.run();
  return received;
}

}  // namespace

std::string ticket_call_terms(const Ticket& ticket) {
  return fmt::format("{},{},{:d},{}", ticket.ports.first, ticket.ports.last, ticket.loopback_only,
                     time_to_ask(ticket).count());
}

ReceivedTicket await_ticket(std::string_view terms) {
  InputTicket input;
  std::optional<Ticket> ticket = input.await(silence_before_asking);
  if (!ticket) {
    const Terms given = parse_terms(terms);
    if (!output_is_discarded()) return ask_for_ticket(given, input);
    ticket = input.await(given.timeout);
  }
  if (ticket) return {std::move(*ticket), Fd(STDIN_FILENO)};
  fail("got no ticket, since stdin is {} and stdout leads nowhere; {}",
       input.may_come() ? "silent" : "empty", advice_on_streams);
}

TicketCall::TicketCall(const EventLoop& loop, std::string ticket, Callback on_hopeless)
    : loop_(loop), ticket_(std::move(ticket)), on_hopeless_(std::move(on_hopeless)) {}

void TicketCall::take_output(std::string_view bytes) {
  for (const char byte : bytes) {
    if (byte == '\n') {
      take_line(std::exchange(line_, {}));
    } else if (line_.size() < longest_request) {
      line_ += byte;
    }
  }
}

void TicketCall::hang_up() {
  dialer_.reset();
  link_.reset();
}

void TicketCall::take_line(std::string_view line) {
  if (trim(line).ends_with(watching_mark)) {
    agent_watches_input_ = true;
  } else if (trim(line).ends_with(withdrawal_mark)) {
    hang_up();
    failure_.clear();
  } else if (!key_) {
    take_request(line);
  }
}

void TicketCall::take_request(std::string_view line) {
  const std::vector<std::string_view> words =
      split_words(line.substr(std::min(line.find(request_mark), line.size())));
  const std::optional<int> port = words.size() > 3 ? parse_int(words[2], 1, 65535) : std::nullopt;
  if (!port || words[1].size() != JobKey::bytes) return;

  const Ticket ticket = parse_ticket(ticket_);
  const std::vector<Interface> all = parse_interfaces({words.begin() + 3, words.end()});
  std::vector<Interface> chosen = select_interfaces(all, ticket.nics);
  // With its ticket, the agent will say what is wrong with --nic.
  if (chosen.empty()) chosen = all;

  key_.emplace(key_name, std::string(words[1]));
  // The call gives up before the agent does, since it knows more about why.
  dialer_.emplace(loop_, *key_, Contact{asking_node, "", *port, std::move(chosen)},
                  Dialer::Goal::first_link, time_to_ask(ticket) / 2,
                  std::bind_front(&TicketCall::take_result, this));
}

void TicketCall::take_result(Dialer::Result result) {
  if (!result.link) {
    failure_ = std::move(result.failure);
    if (!agent_watches_input_) on_hopeless_();
    return;
  }
  link_ = std::move(result.link);
  link_->receive(reject_unexpected, [this](const std::string&) { link_.reset(); });
  link_->send(Frame{.type = Ticket::type, .body = ticket_});
}

}  // namespace xrun
