#pragma once

#include <tuple>

namespace xrun {

struct WindowSize {
  int rows = 0;
  int columns = 0;

  bool operator==(const WindowSize&) const = default;
  static auto fields(auto& m) { return std::tie(m.rows, m.columns); }
};

}  // namespace xrun
