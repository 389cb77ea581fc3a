#pragma once

#include <string>
#include <vector>

namespace xrun {

// "gpu[01-04,07],head". Only neighbours in the list are folded.
std::string fold_hosts(const std::vector<std::string>& hosts);

// Linux refuses an argument or a variable over 128 KiB.
inline constexpr size_t longest_host_list = 100'000;
// "a1,a2,a3", which every reader understands, or folded if that would be longer than the above.
std::string hosts_as_one_word(const std::vector<std::string>& hosts);

}  // namespace xrun
