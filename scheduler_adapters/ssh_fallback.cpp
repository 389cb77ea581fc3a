#include "scheduler_adapters/ssh_fallback.hpp"

#include <set>
#include <span>
#include <utility>

#include "common/error.hpp"

namespace xrun {
namespace {

class FallbackStarter : public Starter {
 public:
  FallbackStarter(const StartContext& context, std::unique_ptr<Starter> native,
                  std::unique_ptr<Starter> ssh)
      : context_(context), native_(std::move(native)), ssh_(std::move(ssh)) {}

  void start(const std::vector<int>& nodes) override {
    for (const int node : nodes) checked_in_.erase(node);
    const size_t before = context_.processes.size();
    size_t started = nodes.size();
    try {
      native_->start(nodes);
    } catch (const Error& error) {
      started = context_.processes.size() - before;
      fall_back({nodes.begin() + static_cast<ptrdiff_t>(started), nodes.end()}, error.what());
    }
    for (const int node : std::span(nodes).first(started)) {
      context_.processes.on_first_end(node, std::bind_front(&FallbackStarter::retry, this, node));
    }
  }

  void agent_checked_in(int node) override { checked_in_.insert(node); }

 private:
  bool retry(int node, const std::string& how) {
    if (checked_in_.contains(node)) return false;
    const std::string words = context_.processes.process_of(node).last_words();
    fall_back({node}, words.empty() ? how : how + ": " + words);
    return true;
  }

  void fall_back(const std::vector<int>& nodes, const std::string& reason) {
    if (!std::exchange(has_said_, true)) {
      context_.say({fmt::format("trying ssh for {}, and for any other host where this fails: {}",
                                context_.hosts[nodes.front()].name, reason),
                    Cause::fell_back_on_ssh});
    }
    ssh_->start(nodes);
  }

  const StartContext& context_;
  std::unique_ptr<Starter> native_;
  std::unique_ptr<Starter> ssh_;
  std::set<int> checked_in_;
  bool has_said_ = false;
};

}  // namespace

std::unique_ptr<Starter> with_ssh_fallback(const StartContext& context,
                                           std::unique_ptr<Starter> native,
                                           std::unique_ptr<Starter> ssh) {
  return std::make_unique<FallbackStarter>(context, std::move(native), std::move(ssh));
}

}  // namespace xrun
