#include "rendezvous/status/exit_details.hpp"

namespace xrun {

bool LastWordsFilter::thin_out(ExitDetails& details) {
  const bool has_failed = details.status != 0;
  size_t& bytes = has_failed ? bytes_of_failures_ : bytes_of_others_;
  // A rank that ends well may yet be blamed for leaving, and then no other speaks for it.
  if (bytes < most_bytes &&
      (!has_failed || counts_[{details.likeness, details.status}]++ < most_alike)) {
    bytes += sizeof details + to_bytes(details.words).size();
    return true;
  }
  details.words = {};
  return has_failed;
}

}  // namespace xrun
