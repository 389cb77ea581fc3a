#include "common/net/secret.hpp"

namespace xrun {

bool is_same_secret(std::string_view a, std::string_view b) {
  size_t difference = a.size() ^ b.size();
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) difference |= a[i] != b[i] ? 1 : 0;
  return difference == 0;
}

}  // namespace xrun
