#include "launcher/join/reception.hpp"

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr Duration time_for_late_callers = 5s;

}  // namespace

Reception::Reception(const EventLoop& loop, const Options& options, JobKey& key, Fd listener,
                     JoinRequest own, Handlers handlers)
    : options_(options),
      handlers_(std::move(handlers)),
      participants_(std::move(own)),
      last_call_(loop),
      listener_(loop, key, greeting, std::move(listener),
                std::bind_front(&Reception::admit, this)) {
  listener_.expect_callers(participants_.of(Participants::launcher).most_nodes);
  // Anybody could be calling, so this ends nothing.
  listener_.on_wrong_key([this] {
    say_once("an xrun with another key was turned away; all nodes need the same --key-file");
  });
  complete_when_due();
}

void Reception::dismiss(const JobEnded& ending) {
  for (const auto& [id, link] : links_) link->send(encode(ending));
}

void Reception::admit(std::unique_ptr<Link>& link, const Frame& first) {
  if (participants_.is_full() && !on_latecomer_) return;
  const int id = ++last_id_;
  links_[id] = std::move(link);
  if (fault_) return give_up(*fault_);
  try {
    enrol(id, first);
  } catch (const ProtocolError&) {
    links_.erase(id);
  } catch (const Error& error) {
    on_latecomer_ ? turn_away(id, {error.status(), error.what(), false})
                  : give_up(fault_.emplace(error));
  }
}

void Reception::enrol(int id, const Frame& first) {
  std::string version;
  WireReader(first.body).read(version);
  if (version != version_line()) {
    fail("version mismatch: the launcher is {} but an xrun that called it is {}",
         quote(version_line()), quote(version));
  }
  auto request = decode<JoinRequest>(first);
  if (request.nonce == participants_.of(Participants::launcher).nonce) {
    links_.erase(id);
    return handlers_.on_own_call();
  }
  if (const std::optional<std::string> reason = participants_.why_foreign(request))
    return turn_away(id, {exit_status::bad_input, *reason, false});
  Link& link = *links_.at(id);
  link.keep_heartbeat(options_.heartbeat_timeout, Link::Peer::parent);
  if (on_latecomer_) {
    participants_.check(request);
    return on_latecomer_(std::move(request), std::move(links_.extract(id).mapped()));
  }
  participants_.add(id, std::move(request));
  link.receive(reject_unexpected, std::bind_front(&Reception::leave, this, id));
  complete_when_due();
}

void Reception::turn_away(int id, const JobEnded& refusal) {
  links_.extract(id).mapped()->send(encode(refusal));
  say_once("turned away: " + refusal.reason);
}

// Those that have yet to call would wait for a launcher that has gone, so it stays a little.
void Reception::give_up(const Error& fault) {
  dismiss({fault.status(), fault.what()});
  told_of_fault_ += static_cast<int>(links_.size());
  links_.clear();
  const bool all_know = told_of_fault_ + 1 >= participants_.of(Participants::launcher).most_nodes;
  last_call_.start(all_know ? 0s : time_for_late_callers, [this] { throw Error(fault_.value()); });
}

void Reception::leave(int id, const std::string& reason) {
  handlers_.say(fmt::format("the xrun on {} has left before the job began: {}",
                            participants_.of(id).host, reason));
  participants_.remove(id);
  links_.erase(id);
  last_call_.cancel();
  complete_when_due();
}

void Reception::complete_when_due() {
  if (participants_.is_full()) return last_call_.start(0s, [this] { complete(); });
  if (!participants_.has_enough() || last_call_.pending()) return;
  const JoinOptions& join = options_.torchrun.join.value();
  if (join.last_call > 0s) {
    say_once(fmt::format(
        "the job has {}, and waits {} for up to {} (last_call_timeout in "
        "--rdzv-conf)",
        count_of(participants_.size(), "node"), format_duration(join.last_call), join.nodes.most));
  }
  last_call_.start(join.last_call, [this] { complete(); });
}

void Reception::complete() {
  std::vector<JoinRequest> requests;
  std::vector<std::unique_ptr<Link>> links;
  for (const int id : participants_.in_order()) {
    requests.push_back(participants_.of(id));
    links.push_back(std::move(links_[id]));
  }
  links_.clear();
  handlers_.on_complete(std::move(requests), std::move(links));
}

void Reception::say_once(const std::string& text) {
  if (said_.insert(text).second) handlers_.say(text);
}

}  // namespace xrun
