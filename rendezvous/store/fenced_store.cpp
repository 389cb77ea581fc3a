#include "rendezvous/store/fenced_store.hpp"

#include "common/os/environment.hpp"

namespace xrun {

void FencedStore::put(int rank, std::string key, std::string value) {
  unfenced_[rank].insert_or_assign(std::move(key), std::move(value));
}

Entries FencedStore::take_unfenced(int rank) {
  const auto own = unfenced_.extract(rank);
  return own ? std::move(own.mapped()) : Entries{};
}

void FencedStore::merge(Entries released) {
  if (fenced_.empty()) return fenced_.swap(released);
  fenced_.merge(released);  // which leaves the keys that both have
  for (auto& [key, value] : released) fenced_[key] = std::move(value);
}

std::optional<std::string> FencedStore::get(int rank, std::string_view key) const {
  if (const auto own = unfenced_.find(rank); own != unfenced_.end()) {
    if (std::optional<std::string> value = lookup(own->second, key)) return value;
  }
  return lookup(fenced_, key);
}

}  // namespace xrun
