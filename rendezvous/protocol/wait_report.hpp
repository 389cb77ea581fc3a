// The words for who is missing, wherever that is noticed.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/text/duration.hpp"

namespace xrun {

// A wait that has become long.
struct WaitReport {
  // What the awaited party has yet to do with `call`.
  enum class Until { it_appears, it_joins, it_calls, it_finishes, it_answers, it_does };

  std::string awaited;  // "rank 2 on node2"
  Until until = Until::it_appears;
  std::string call;    // "xrun_init", "call 7, barrier", or "start the ranks"
  std::string detail;  // what else is known
  std::optional<Duration> waited;
  std::string setting;  // that limits the wait, such as "--init-timeout"
  std::string waiter;   // a rank that knows only of its own wait, and so speaks for itself

  // "waiting for rank 2 on node2 to call xrun_init"
  std::string as_status() const;
  // "still waiting for rank 2 on node2 to call xrun_init after 10 s"
  std::string as_warning() const;
  // "gave up after 5 min (--init-timeout) waiting for rank 2 on node2 to call xrun_init"
  std::string as_failure() const;
};

std::string describe_departure(const std::string& who, std::string_view call);
std::string describe_broken_connection(const std::string& one, const std::string& other);

// Every rank prints the report of a fault, so its length must not grow with the job.
inline constexpr size_t longest_rank_list = 200;
// "2-5,8". A list of over `longest_list` bytes is cut short.
std::string list_ranks(const std::vector<int>& ranks, size_t longest_list);
// "rank 2 on node2", "ranks 2-5 on node2, node3".
std::string name_ranks(const std::vector<int>& ranks, const std::vector<std::string>& hosts,
                       size_t longest_list = std::string::npos, int spawn = 0);
// `host_of` gives an empty name for a host that is not known.
std::string name_ranks(const std::vector<int>& ranks,
                       const std::function<std::string(int rank)>& host_of);

}  // namespace xrun
