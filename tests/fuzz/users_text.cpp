// Targets for what users type and save, and for what schedulers print. They write files in the
// working directory.
#include <filesystem>
#include <fstream>

#include "common/containers/runtime_flags.hpp"
#include "common/containers/script_words.hpp"
#include "common/error.hpp"
#include "common/text/text.hpp"
#include "fuzz/checks.hpp"
#include "launcher/cli/command_line.hpp"
#include "launcher/status/client/relay.hpp"
#include "scheduler_adapters/sge/listing.hpp"
#include "scheduler_adapters/sge/standing.hpp"
#include "scheduler_adapters/slurm/ending.hpp"
#include "scheduler_adapters/slurm/listing.hpp"
#include "scheduler_adapters/slurm/srun.hpp"
#include "scheduler_adapters/slurm/standing.hpp"
#include "scheduler_adapters/ssh/config/host_settings.hpp"
#include "scheduler_adapters/ssh/config/identities.hpp"
#include "scheduler_adapters/ssh/config/known_hosts.hpp"

namespace xrun::fuzz {
namespace {

// With no slash, a path that the fuzzer makes up stays in the working directory.
std::string without_slashes(std::string_view bytes) {
  std::string text(bytes);
  std::ranges::replace(text, '/', '_');
  return text;
}

void save(const std::string& path, std::string_view bytes) {
  std::ofstream(path) << bytes;
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
}

std::pair<std::string_view, std::string_view> cut_at_zero(std::string_view bytes) {
  const size_t end = std::min(bytes.find('\0'), bytes.size());
  return {bytes.substr(0, end), bytes.substr(std::min(end + 1, bytes.size()))};
}

template <typename Read>
void allow_refusal(const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    require(*error.what() != '\0');
  }
}

}  // namespace

// A word on each line, where $NAME=VALUE sets a variable. After a zero comes the text of `file`.
void command_line(std::string_view bytes) {
  const std::string text = without_slashes(bytes);
  const auto [words, file] = cut_at_zero(text);
  save("file", file);
  std::vector<std::string> arguments;
  Environment environment{{"XRUN_OPT_CONFIG", "/dev/null"}};
  for (const std::string_view word : split(words, '\n')) {
    const size_t equals = word.find('=');
    if (word.starts_with('$') && equals != std::string_view::npos) {
      environment[std::string(word.substr(1, equals - 1))] = word.substr(equals + 1);
    } else {
      arguments.emplace_back(word);
    }
  }
  try {
    for (const ProgramOptions& program : parse_invocation(arguments, environment).options.programs)
      require(program.ranks >= 0 && program.ranks <= max_ranks);
  } catch (const Error& error) {
    require(error.status() == exit_status::bad_input && *error.what() != '\0');
  }
}

// The first byte chooses the kind of file.
void ssh_files(std::string_view bytes) {
  if (bytes.empty()) return;
  const std::string_view text = bytes.substr(1);
  allow_refusal([&] {
    if (bytes.front() == 'K') {
      ssh::KnownHosts known;
      known.add_file(text);
      for (const ssh::PublicKey& key : known.keys_of("a")) require(!key.type().empty());
    } else if (bytes.front() == 'I') {
      save("identity", text);
      ssh::read_identity("identity");
    } else {
      std::filesystem::create_directory(".ssh");
      save(".ssh/config", without_slashes(text));
      const ssh::HostSettings settings =
          ssh::settings_for({.name = "a"}, {ssh::read_user_config(".")}, {"user", "."});
      require(settings.port > 0 && settings.port <= UINT16_MAX);
    }
  });
}

void container_script(std::string_view bytes) {
  for (const std::vector<std::string>& words : commands_in_script(without_slashes(bytes))) {
    const auto container = read_container_command(words, true, {});
    if (container && container->cleaning) require(!container->cleaning->remedy.empty());
  }
}

void scheduler_answer(std::string_view bytes) {
  const Environment environment{{"SLURM_JOB_ID", "1"}};
  allow_refusal([&] { read_slurm_ending(bytes, environment); });
  allow_refusal([&] { read_slurm_standing(bytes, environment); });
  allow_refusal([&] { parse_job_gpus(bytes, "1"); });
  const auto [job, queues] = cut_at_zero(bytes);
  require(read_sge_run_time(job, queues).value_or(0s) >= 0s);

  allow_refusal([&] { find_in_qstat(bytes, {"1", ""}); });
  ListedJob listed;
  allow_refusal([&] { add_hosts_of_steps(bytes, listed); });
  if (const std::optional<JobAndTask> name = split_slurm_job_name(bytes))
    require((name->job + name->task).find_first_not_of("0123456789") == std::string::npos);
}

// What a login script prints before the relay starts does not get in its way.
void status_relay(std::string_view bytes) {
  std::string sent;
  append_frame({MessageType::status_text, 0, std::string(bytes)}, sent);
  RelayDecoder sound;
  sound.feed("Welcome\n" + as_relay_lines(sent));
  require(sound.next().value().body == bytes);
  try {
    RelayDecoder decoder;
    decoder.feed(bytes);
    while (const std::optional<Frame> frame = decoder.next()) {
      if (frame->type == RelayFindings::type) decode<RelayFindings>(*frame);
      if (frame->type == FollowView::type) decode<FollowView>(*frame);
    }
  } catch (const ProtocolError& error) {
    require(*error.what() != '\0');
  }
}

}  // namespace xrun::fuzz
