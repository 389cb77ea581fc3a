#include "common/error.hpp"

#include <cerrno>
#include <system_error>

namespace xrun {

std::string errno_text(int code) { return std::generic_category().message(code); }

void fail_with_errno(std::string_view action) { fail("{}: {}", action, errno_text(errno)); }

}  // namespace xrun
