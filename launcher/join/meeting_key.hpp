#pragma once

#include "launcher/plan/options.hpp"
#include "rendezvous/net/tls.hpp"

namespace xrun {

// Proves one xrun to another at an endpoint. The job that they form gets a new key of its own.
struct MeetingKey {
  std::string path;
  JobKey key;
  std::string warning;  // or empty
};

// Makes the user's default file if there is none.
MeetingKey read_meeting_key(const Options& options, const Environment& environment);

}  // namespace xrun
