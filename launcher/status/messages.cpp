#include "launcher/status/messages.hpp"

namespace xrun {

std::string JobSummary::state_name() const {
  switch (state) {
    case State::starting: return "starting";
    case State::running: return "running";
    case State::ending: return "ending";
    case State::suspended: return "suspended";
    case State::unresponsive: break;
  }
  return "unresponsive";
}

}  // namespace xrun
