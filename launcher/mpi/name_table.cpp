#include "launcher/mpi/name_table.hpp"

#include <utility>

namespace xrun {
namespace {

size_t cost_of(const NameRequest& entry) {
  return 2 * entry.name.size() + entry.value.size() + 256;
}

}  // namespace

std::optional<uint64_t> NameTable::apply(NameRequest request) {
  using enum NameRequest::Operation;
  const MpiReply not_found{request.caller, MpiReply::Outcome::not_found};
  if (request.operation == unpublish) {
    const auto found = published_.find(request.name);
    reply_(found == published_.end() ? not_found : MpiReply{request.caller});
    if (found != published_.end()) erase(found);
  } else if (request.operation != look_up && request.operation != await) {
    this->publish(std::move(request));
  } else if (!answer(request)) {
    if (request.operation == await) {
      waiting_[++last_lookup_] = std::move(request);
      return last_lookup_;
    }
    reply_(not_found);
  }
  return std::nullopt;
}

void NameTable::publish(NameRequest request) {
  if (request.operation == NameRequest::Operation::publish && published_.contains(request.name))
    return reply_({request.caller, MpiReply::Outcome::exists});
  if (used_ + cost_of(request) > capacity)
    return reply_({request.caller, MpiReply::Outcome::failed});
  used_ += cost_of(request);
  reply_({request.caller});
  const std::string name = request.name;
  published_.emplace(name, std::move(request));
  std::erase_if(waiting_,
                [&](const auto& each) { return each.second.name == name && answer(each.second); });
}

bool NameTable::answer(const NameRequest& lookup) {
  const auto [oldest, end] = published_.equal_range(lookup.name);
  if (oldest == end) return false;
  const NameRequest& entry = oldest->second;
  reply_({.caller = lookup.caller,
          .data = entry.value,
          .source = {entry.caller.rank, entry.caller.spawn}});
  if (entry.operation == NameRequest::Operation::publish_for_one) erase(oldest);
  return true;
}

void NameTable::erase(std::multimap<std::string, NameRequest>::iterator entry) {
  used_ -= cost_of(entry->second);
  published_.erase(entry);
}

void NameTable::time_out(uint64_t lookup) {
  if (const auto entry = waiting_.extract(lookup))
    reply_({entry.mapped().caller, MpiReply::Outcome::timed_out});
}

}  // namespace xrun
