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
    : link_(loop, std::move(socket)), hang_up_(loop) {
  reuse_large_allocations();
  const auto pass_down = [&supervisor](Frame frame) {
    const auto answer = decode<DriverMessage>(frame);
    if (answer.attempt == supervisor.plan().launch.attempt)
      supervisor.to_node(answer.node, encode(Routed{answer.node, std::move(frame)}));
  };
  link_.receive(pass_down, [this, on_hang_up = std::move(on_hang_up)](const std::string&) {
    hang_up_.start(time_for_same_signal, on_hang_up);
  });
}

}  // namespace xrun
