#pragma once

#include <initializer_list>

#include "common/os/environment.hpp"

namespace xrun {

// Refers into an Environment. One that is not set is false, and has only its name.
struct Variable {
  std::string name;
  std::string_view value;

  explicit operator bool() const { return !value.empty(); }
};

// The first of them that is set and not blank. An empty name is never set.
Variable first_variable(const Environment& environment,
                        std::initializer_list<std::string_view> names);

}  // namespace xrun
