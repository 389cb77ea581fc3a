#include "worker_lib/core/find_world.hpp"

#include <xrun/rendezvous.h>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "rendezvous/client/deadline.hpp"
#include "rendezvous/client/interruption.hpp"
#include "rendezvous/peer/peer_info.hpp"
#include "worker_lib/core/arguments.hpp"
#include "worker_lib/core/find_world.hpp"

namespace xrun::worker {
namespace {

static_assert(ImmediateStore::for_ranks.capacity == XRUN_MAX_STORE_BYTES &&
              ImmediateStore::for_ranks.longest_key == XRUN_MAX_KEY_BYTES &&
              ImmediateStore::for_ranks.longest_value == XRUN_MAX_VALUE_BYTES);

// A get that is to look only briefly must still hear the answer.
constexpr Duration least_time_for_store_to_answer = 3s;
constexpr const char* fence_call = "xrun_rendezvous_fence";
constexpr const char* allgather_call = "xrun_rendezvous_allgather";

// Put before each fence under the name of the call, so that ranks in the other call find out.
struct FenceCall {
  uint64_t number = 0;
  int rank = 0;

  static auto fields(auto& m) { return std::tie(m.number, m.rank); }
};

std::string blob_key(int rank) { return fmt::format("blob/{}", rank); }

}  // namespace

// Any error is final, and goes to all ranks.
template <typename Body>
auto RendezvousHandle::attempt(const Body& body) {
  try {
    first_error_.throw_if_happened();
    return body();
  } catch (const std::exception&) {
    throw Aborted(first_error_.take_current());
  }
}

// No rank is known to wait for such a call, so its interruption harms nobody.
template <typename Body>
auto RendezvousHandle::attempt_on_key(const Body& body) {
  try {
    first_error_.throw_if_happened();
    return body();
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception&) {
    throw Aborted(first_error_.take_current());
  }
}

RendezvousHandle::RendezvousHandle(const Environment& environment)
    : world_(find_world(environment, handle_call_at(0))),
      init_timeout_(world_.rendezvous ? world_.rendezvous->welcome().init_timeout
                                      : peer::Settings::init_timeout_in(environment)) {
  if (!world_.rendezvous) {
    const Interface loopback = loopback_interface();
    nodes_.push_back({this_host_name(), loopback.address.text(), loopback.name});
    return;
  }
  for (const NodeAddress& node : world_.rendezvous->welcome().nodes) {
    nodes_.push_back({node.host, node.address.text(), node.interface});
  }
  attempt([this] {
    world_.rendezvous->open_store();
    world_.rendezvous->fence();
    world_.rendezvous->announce_ready();
  });
}

// Nothing if `limit` passes, unless that is 0.
std::optional<StoreReply> RendezvousHandle::ask(StoreRequest& request, Duration limit) {
  request.caller = {.rank = world_.rank};
  request.ranks = world_.size();
  request.sequence = ++requests_;
  if (!world_.rendezvous) return own_store_.apply(request).reply;
  request.caller.scope = world_.rendezvous->welcome().scope;
  for (Deadline deadline(limit); !deadline.has_expired();) {
    if (std::optional<StoreReply> reply = world_.rendezvous->ask_store(request)) return reply;
  }
  return std::nullopt;
}

StoreReply RendezvousHandle::apply(StoreRequest request) {
  StoreReply reply = attempt_on_key([&] {
    if (std::optional<StoreReply> answer = ask(request, init_timeout_)) return std::move(*answer);
    const WaitReport wait{.awaited = world_.rendezvous->name_of_store(),
                          .until = WaitReport::Until::it_answers,
                          .waited = init_timeout_,
                          .setting = world_.rendezvous->name_of_setting("--init-timeout")};
    throw Fault(AbortCause::own_deadline, world_.rank,
                world_.name_of(world_.rank) + " " + wait.as_failure());
  });
  switch (reply.outcome) {
    case StoreReply::Outcome::not_a_counter:
      refuse("the value of {} is not a 64-bit number in decimal", quote(request.key));
    case StoreReply::Outcome::overflow:
      refuse("adding {} to {} would overflow 64 bits", request.amount, quote(request.key));
    case StoreReply::Outcome::no_room:
      refuse("there is no room for {}: the store holds at most {} MiB", quote(request.key),
             XRUN_MAX_STORE_BYTES >> 20);
    default: return reply;
  }
}

void RendezvousHandle::put(std::string key, std::string value) {
  apply({StoreRequest::Operation::put, std::move(key), std::move(value)});
}

std::string RendezvousHandle::get(const std::string& key, std::optional<Duration> timeout) {
  const bool looks_once = timeout == 0s;
  const Duration limit = timeout.value_or(init_timeout_);
  const bool is_endless = !timeout && limit == 0s;
  StoreRequest request{looks_once ? StoreRequest::Operation::get : StoreRequest::Operation::watch,
                       key};
  std::optional<StoreReply> reply = attempt_on_key([&] {
    Deadline deadline(limit);
    const auto look = [&] {
      return ask(
          request,
          is_endless ? 0s : std::max(deadline.left_up_to(limit), least_time_for_store_to_answer));
    };
    std::optional<StoreReply> last = look();
    while (last && !last->value && !looks_once && !deadline.has_expired()) {
      if (!timeout && world_.rendezvous && deadline.should_warn()) {
        const WaitReport wait{.awaited = "the key " + quote(key), .waited = init_warning_time};
        world_.rendezvous->notify("absent key",
                                  world_.name_of(world_.rank) + " is " + wait.as_warning());
      }
      if (await_wake_up(deadline.left_up_to(1s))) last = look();
    }
    return last;
  });
  if (reply && reply->value) return std::move(*reply->value);
  const std::string time = looks_once ? "" : " after " + format_duration(limit);
  throw Aborted(AbortCause::own_deadline,
                reply ? fmt::format("the key {} has no value{}", quote(key), time)
                      : fmt::format("{} has not answered for the key {}{}",
                                    world_.rendezvous->name_of_store(), quote(key), time));
}

bool RendezvousHandle::await_wake_up(Duration timeout) {
  if (world_.rendezvous) return world_.rendezvous->await_wake_up(timeout);
  sleep_interruptibly(std::min(timeout, interruption_slice));
  first_error_.throw_if_happened();
  return false;
}

int64_t RendezvousHandle::add(std::string key, int64_t amount) {
  const StoreReply reply =
      apply({.operation = StoreRequest::Operation::add, .key = std::move(key), .amount = amount});
  return from_bytes<int64_t>(reply.value.value_or(""));
}

std::pair<bool, std::optional<std::string>> RendezvousHandle::compare_and_set(
    std::string key, std::optional<std::string> expected, std::string desired) {
  StoreReply reply = apply(
      {StoreRequest::Operation::compare_and_set, std::move(key), desired, std::move(expected)});
  if (reply.outcome == StoreReply::Outcome::done) return {true, std::move(desired)};
  return {false, std::move(reply.value)};
}

void RendezvousHandle::enter_fence(const std::string& call, const std::string& other_call) {
  Rendezvous& rendezvous = *world_.rendezvous;
  rendezvous.put(call, to_bytes(FenceCall{++fences_, world_.rank}));
  rendezvous.fence();
  const std::optional<std::string> bytes = rendezvous.get(other_call);
  const FenceCall other = bytes ? from_bytes<FenceCall>(*bytes) : FenceCall{};
  if (other.number != fences_) return;
  throw Fault(
      AbortCause::mismatch, other.rank,
      fmt::format("ranks disagree on call {}: {} calls {} but {} calls {}", fences_,
                  world_.name_of(world_.rank), call, world_.name_of(other.rank), other_call));
}

void RendezvousHandle::fence() {
  attempt([this] {
    if (world_.rendezvous) enter_fence(fence_call, allgather_call);
  });
}

std::vector<std::string> RendezvousHandle::allgather(const std::string& blob) {
  return attempt([&] {
    if (!world_.rendezvous) return std::vector{blob};
    world_.rendezvous->put(blob_key(world_.rank), blob);
    enter_fence(allgather_call, fence_call);
    std::vector<std::string> blobs(world_.size());
    for (int rank = 0; rank < world_.size(); ++rank) {
      std::optional<std::string> theirs = world_.rendezvous->get(blob_key(rank));
      if (!theirs) fail("{} is in a call of another kind", world_.name_of(rank));
      blobs[rank] = std::move(*theirs);
    }
    return blobs;
  });
}

void RendezvousHandle::abort(const std::string& reason) {
  first_error_.abort(fmt::format("{} aborted: {}", world_.name_of(world_.rank), reason));
}

void RendezvousHandle::disown() {
  disowned_ = true;
  if (world_.rendezvous) world_.rendezvous->close();
}

}  // namespace xrun::worker
