#include "launcher/join/meeting_key.hpp"

#include <sys/stat.h>

#include <cerrno>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "rendezvous/standalone/access.hpp"

namespace xrun {
namespace {

// Not beside the settings, which people copy and publish.
std::string default_key_file(const Environment& environment) {
  const std::string home = lookup(environment, "HOME").value_or("");
  if (home.empty()) refuse_input("HOME is not set, so give --key-file, with one key for all nodes");
  const std::string folder = home + "/.xrun";
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    const int code = errno;
    refuse_input("cannot make {} for the job's key: {}; give --key-file", quote(folder),
                 errno_text(code));
  }
  return folder + "/key";
}

}  // namespace

MeetingKey read_meeting_key(const Options& options, const Environment& environment) {
  const std::string path = options.key_file ? *options.key_file : default_key_file(environment);
  std::string secret;
  try {
    secret = standalone::read_or_make_key(path);
  } catch (const std::invalid_argument& error) {
    refuse_input("{}", error.what());
  }
  MeetingKey key{path, {"xrun-meeting", standalone::prove_key(secret, "meeting", "", "")}};
  struct stat facts {};
  if (stat(path.c_str(), &facts) == 0 && (facts.st_mode & (S_IROTH | S_IWOTH)) != 0) {
    key.warning = fmt::format(
        "the key file {} is open to other users, who could join the job; run chmod 600 on it",
        quote(path));
  }
  return key;
}

}  // namespace xrun
