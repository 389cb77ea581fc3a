#include "rendezvous/net/hmac.hpp"

#include <openssl/hmac.h>

#include "common/error.hpp"
#include "common/os/lazy_library.hpp"

namespace xrun {

std::string hmac_sha256(std::string_view key, std::string_view text) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  if (XRUN_LAZY(crypto, HMAC)(XRUN_LAZY(crypto, EVP_sha256)(), key.data(),
                              static_cast<int>(key.size()),
                              reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                              digest, &size) == nullptr) {
    fail("OpenSSL cannot compute HMAC-SHA-256");
  }
  return {digest, digest + size};
}

}  // namespace xrun
