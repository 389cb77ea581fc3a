#pragma once

namespace xrun {

// For a program that needs OpenSSL for nothing but its links, before the first of them. It leaves
// out the table of legacy algorithm names, which other users of OpenSSL may need.
void start_openssl_for_links_only();

}  // namespace xrun
