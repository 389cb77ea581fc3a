#pragma once

#include <string_view>

#include "common/error.hpp"

namespace xrun {

// The parts that parse an entry say only what is wrong with it. This puts where it came from in
// front of their refusals.
template <typename Parse>
auto with_origin(std::string_view origin, const Parse& parse) {
  try {
    return parse();
  } catch (const Error& error) {
    refuse_input("{}: {}", origin, error.what());
  }
}

}  // namespace xrun
