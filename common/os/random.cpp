#include "common/os/random.hpp"

#include <unistd.h>

#include "common/error.hpp"

namespace xrun {

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  if (getentropy(bytes.data(), count) != 0) fail_with_errno("cannot get random bytes");
  return bytes;
}

std::string random_hex(size_t digits) {
  std::string text = random_bytes(digits);
  for (char& c : text) c = "0123456789abcdef"[c & 15];
  return text;
}

}  // namespace xrun
