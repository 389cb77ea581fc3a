#include "launcher/job/driver.hpp"

#include <fcntl.h>
#include <sys/prctl.h>

#include <climits>
#include <csignal>
#include <cstdlib>

#include "common/error.hpp"
#include "common/os/flood.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr const char* driver_variable = "XRUN_DRIVER";
// Ctrl-C reaches both processes, and is the better reason even if the driver is quicker.
constexpr Duration time_for_same_signal = 100ms;

}  // namespace

DriverEnds adopt_driver() {
  const char* const value = std::getenv(driver_variable);
  if (value == nullptr) return {};
  const std::vector<std::string_view> numbers = split(value, ',');
  const auto adopt = [&](size_t index) {
    const auto fd = numbers.size() == 2 ? parse_int(numbers[index], 3, INT_MAX) : std::nullopt;
    if (!fd || fcntl(*fd, F_SETFD, FD_CLOEXEC) != 0)
      refuse_input("{} is for xrun.run to set, and {} is wrong", driver_variable, quote(value));
    return Fd(*fd);
  };
  DriverEnds ends{adopt(0), adopt(1)};
  set_nonblocking(ends.link.get());
  unsetenv(driver_variable);
  prctl(PR_SET_PDEATHSIG, SIGTERM);  // its other children may keep the link open
  return ends;
}

DriverLink::DriverLink(const EventLoop& loop, Fd socket, Supervisor& supervisor,
                       Callback on_hang_up)
    : supervisor_(supervisor), link_(loop, std::move(socket)), hang_up_(loop) {
  reuse_large_allocations();
  const Callback hang_up = [this, on_hang_up = std::move(on_hang_up)] {
    on_hang_up();
    has_hung_up_ = true;
    answer_for_driver();
  };
  link_.receive(std::bind_front(&DriverLink::pass_down, this), [this, hang_up](const std::string&) {
    hang_up_.start(time_for_same_signal, hang_up);
  });
}

void DriverLink::ask(Frame request) {
  const auto asked = decode<DriverMessage>(request);
  check_node(supervisor_.plan().ranks, asked.node);
  unanswered_.push_back({asked.attempt, asked.node, asked.connection});
  has_hung_up_ ? answer_for_driver() : link_.send(std::move(request));
}

// The driver answers in order.
void DriverLink::pass_down(Frame answer) {
  if (unanswered_.empty()) reject_unexpected(answer);
  const DriverMessage asked = std::move(unanswered_.front());
  unanswered_.pop_front();
  if (asked.attempt == supervisor_.plan().launch.attempt)
    supervisor_.to_node(asked.node, encode(Routed{asked.node, std::move(answer)}));
}

// A function that catches the interrupt and returns must not wait out the grace period.
void DriverLink::answer_for_driver() {
  while (!unanswered_.empty()) pass_down(encode(unanswered_.front()));
}

}  // namespace xrun
