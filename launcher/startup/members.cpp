#include "launcher/startup/members.hpp"

#include <utility>

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// It ends when the member closes its link, so the launcher stays until all know the outcome.
class Members::JoinedAgent : public AgentProcess {
 public:
  explicit JoinedAgent(const StderrTail& errors) : errors_(errors) {}

  std::string name() const override { return "xrun"; }
  std::string last_words() const override { return errors_.last_lines(); }
  Cause cause() const override { return errors_.cause(); }
  void cancel() override {}  // dismiss() has told it

 private:
  const StderrTail& errors_;
};

class Members::JoinedStarter : public Starter {
 public:
  JoinedStarter(Members& members, const StartContext& context)
      : members_(members), context_(context) {}

  void start(const std::vector<int>& nodes) override {
    for (const int node : nodes) {
      Member& member = members_.members_.at(node);
      context_.processes.add({node}, [&member](AgentProcess::OnEnd on_end) {
        member.on_agent_end = std::move(on_end);
        return std::make_unique<JoinedAgent>(member.agents_errors);
      });
      member.link->send(Frame{Ticket::type, 0, context_.write_ticket(node, Route::joined)});
    }
  }

 private:
  Members& members_;
  const StartContext& context_;
};

Members::Members(const EventLoop& loop, std::vector<std::unique_ptr<Link>> links) : loop_(loop) {
  for (std::unique_ptr<Link>& link : links) {
    const int node = static_cast<int>(members_.size());
    if (link) {
      link->receive(std::bind_front(&Members::from_member, this, node),
                    [this, node](const std::string& reason) {
                      agent_ended(node, "lost contact with its xrun: " + reason);
                    });
    }
    members_.push_back({std::move(link)});
  }
}

std::unique_ptr<Starter> Members::make_starter(const StartContext& context) {
  return std::make_unique<JoinedStarter>(*this, context);
}

void Members::dismiss(const JobEnded& ending) {
  for (int node = 0; node < std::ssize(members_); ++node) dismiss(node, ending);
}

void Members::dismiss(int node, const JobEnded& ending) {
  Member& member = members_.at(node);
  if (!std::exchange(member.is_dismissed, true) && member.link) member.link->send(encode(ending));
}

void Members::from_member(int node, const Frame& frame) {
  if (frame.type == OutputSeen::type) return handlers_.on_output();
  if (frame.type == Failure::type) {
    const auto failure = decode<Failure>(frame);
    return handlers_.on_failure(
        failure.status,
        failure.text.empty() ? "" : plan_->name_nodes({node}) + ": " + failure.text);
  }
  const auto news = decode<AgentNews>(frame);
  members_[node].agents_errors.append(news.errors);
  if (news.failure) agent_ended(node, *news.failure);
}

void Members::agent_ended(int node, const std::string& how) {
  if (const auto on_end = std::exchange(members_[node].on_agent_end, {})) on_end(how);
}

}  // namespace xrun
