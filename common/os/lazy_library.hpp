// Dependencies that are loaded at their first call. Most jobs need none of them, and loading them
// all takes longer than starting eight ranks.
#pragma once

#include <cstdint>

namespace xrun {

// Their files are chosen in cmake/Linking.cmake.
enum class LazyLibrary : uint8_t { crypto, ssl, ssh2, hwloc, yaml };

// Throws an Error if the library or the symbol is missing.
void* find_lazy_symbol(LazyLibrary library, const char* symbol);

}  // namespace xrun

// XRUN_LAZY(ssl, SSL_new)(context) calls SSL_new. The name must be a function's, not a macro's.
#define XRUN_LAZY(library, function)                                           \
  ([] {                                                                        \
    static const auto lazy_function = reinterpret_cast<decltype(&(function))>( \
        ::xrun::find_lazy_symbol(::xrun::LazyLibrary::library, #function));    \
    return lazy_function;                                                      \
  }())
