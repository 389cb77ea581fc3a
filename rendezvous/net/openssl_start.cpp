#include "rendezvous/net/openssl_start.hpp"

#include <openssl/ssl.h>

#include "common/os/lazy_library.hpp"

namespace xrun {

// If this fails, so does the first link, which gives the reason.
void start_openssl_for_links_only() {
#if OPENSSL_VERSION_NUMBER >= 0x30000000  // earlier versions find algorithms only by those names
  XRUN_LAZY(ssl, OPENSSL_init_ssl)
  (OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS, nullptr);
#endif
}

}  // namespace xrun
