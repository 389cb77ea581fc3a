#include "agent/frontends/frameworks/name_check.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/net/interfaces.hpp"
#include "common/net/resolver.hpp"

namespace xrun {
namespace {

// Giving up costs only the user's spelling of the address, since the proved one always works.
constexpr Duration name_server_timeout = 3s;

NameTarget find_target(const std::string& name) try {
  const std::vector<IpAddress> addresses = look_up_host(name).addresses;
  if (addresses.empty()) return NameTarget::nowhere;
  const auto is_local_only = [](const IpAddress& address) {
    return address.is_loopback() || address == address.network(0);  // or 0.0.0.0, or ::
  };
  if (std::ranges::any_of(addresses, is_local_only)) return NameTarget::nowhere;
  const auto is_named = [&](const Interface& own) {
    return std::ranges::count(addresses, own.address) > 0;
  };
  return std::ranges::any_of(list_interfaces(), is_named) ? NameTarget::this_host
                                                          : NameTarget::other_host;
} catch (const Error&) {
  return NameTarget::nowhere;
}

}  // namespace

NameCheck::NameCheck(const EventLoop& loop, const std::vector<std::string>& names,
                     const OnDone& on_done)
    : waiter_(std::make_shared<OnDone>(on_done)), deadline_(loop) {
  const auto answer = [waiter = std::weak_ptr(waiter_)](const std::vector<NameTarget>& targets) {
    const std::shared_ptr<OnDone> waiting = waiter.lock();
    if (waiting && *waiting) std::exchange(*waiting, nullptr)(targets);
  };
  deadline_.start(name_server_timeout, [answer, count = names.size()] {
    answer(std::vector(count, NameTarget::nowhere));
  });
  resolver_.run([loop, names, answer] {
    std::vector<NameTarget> targets(names.size());
    std::ranges::transform(names, targets.begin(), find_target);
    loop.post([answer, targets] { answer(targets); });
  });
}

}  // namespace xrun
