#pragma once

#include <cstddef>
#include <string>

namespace xrun {

// From the kernel, so fit for keys.
std::string random_bytes(size_t count);
std::string random_hex(size_t digits);

}  // namespace xrun
