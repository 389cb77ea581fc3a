#include "worker_lib/api/boundary.hpp"

#include <cmath>
#include <cstdio>

#include "rendezvous/client/interruption.hpp"
#include "rendezvous/client/rendezvous.hpp"
#include "rendezvous/standalone/access.hpp"

namespace xrun::worker {
namespace {

// Plain characters need no destructor, so they outlast the program's own static objects.
thread_local char text_of_last_error[1024];

xrun_status status_for(AbortCause cause) {
  switch (cause) {
    case AbortCause::requested: return XRUN_ERROR_ABORTED;
    case AbortCause::finalized:
    case AbortCause::peer_left: return XRUN_ERROR_PEER_LEFT;
    case AbortCause::mismatch: return XRUN_ERROR_MISMATCH;
    case AbortCause::own_deadline:
    case AbortCause::deadline: return XRUN_ERROR_TIMEOUT;
    default: return XRUN_ERROR_SYSTEM;
  }
}

}  // namespace

xrun_status take_current_error(const char* function) {
  const auto failed = [function](xrun_status status, const std::exception& error) {
    std::snprintf(text_of_last_error, sizeof text_of_last_error, "%s: %s", function, error.what());
    return status;
  };
  try {
    throw;
  } catch (const std::invalid_argument& error) {
    return failed(XRUN_ERROR_ARGUMENT, error);
  } catch (const Interrupted& error) {
    return failed(XRUN_ERROR_INTERRUPTED, error);
  } catch (const Aborted& error) {
    return failed(status_for(error.cause()), error);
  } catch (const std::exception& error) {
    return failed(XRUN_ERROR_SYSTEM, error);
  }
}

const char* last_error() { return text_of_last_error; }

Duration duration_of(double seconds) {
  return Duration(static_cast<Duration::rep>(std::ceil(std::min(seconds, 1e9) * 1000)));
}

Environment environment_with(const xrun_rendezvous_options* given) {
  Environment environment = current_environment();
  if (given == nullptr) return environment;
  const auto options = read_sized<xrun_rendezvous_options>(
      given, XRUN_RENDEZVOUS_OPTIONS_INIT, "options", "XRUN_RENDEZVOUS_OPTIONS_INIT");
  if (options.rank < -1)
    refuse("options.rank is {}; give -1 for the server's choice", options.rank);
  if (options.server != nullptr) environment[standalone::server_variable] = options.server;
  if (options.key_file != nullptr) environment[standalone::key_file_variable] = options.key_file;
  if (options.rank >= 0) environment[standalone::rank_variable] = std::to_string(options.rank);
  if (!standalone::is_named(environment) && (options.key_file != nullptr || options.rank >= 0)) {
    refuse("options.key_file and options.rank need options.server or {}",
           standalone::server_variable);
  }
  return environment;
}

}  // namespace xrun::worker
