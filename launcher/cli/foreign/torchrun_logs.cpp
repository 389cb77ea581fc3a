// Which of the ranks' streams go to the console, and which to files.
#include <algorithm>
#include <filesystem>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/os/random.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"

namespace xrun {
namespace {

StreamChoice read_streams(const TorchrunFlags::Value* given) {
  if (given == nullptr) return {};
  if (const auto all = parse_int(given->text, 0, 3)) return {.for_all = *all};
  StreamChoice choice;
  for (const std::string_view entry : split(given->text, ',')) {
    const std::vector<std::string_view> parts = split(entry, ':');
    const std::optional<int> rank = parse_int(parts.front(), 0, max_ranks);
    const std::optional<int> streams = parse_int(parts.back(), 0, 3);
    if (parts.size() != 2 || !rank || !streams) {
      refuse_input("{} takes 0 to 3, or a list by local rank such as 0:1,1:3, not {}", given->who,
                   quote(given->text));
    }
    choice.by_local_rank[*rank] = *streams;
  }
  return choice;
}

// Two commas stand for one.
std::vector<std::string> read_filters(const TorchrunFlags::Value* given) {
  if (given == nullptr) return {};
  std::vector<std::string> filters(1);
  for (std::string_view rest = given->text; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.starts_with(",,")) {
      rest.remove_prefix(1);
    } else if (rest.starts_with(',')) {
      filters.emplace_back();
      continue;
    }
    filters.back() += rest.front();
  }
  return filters;
}

// Without --log-dir, files are made only for what the console will not show.
bool needs_files(const TorchrunLogs& logs) {
  return !logs.redirects.is_empty() ||
         (!logs.tee.is_empty() &&
          (!logs.shown_local_ranks.empty() || !logs.duplicate_filters[0].empty() ||
           !logs.duplicate_filters[1].empty()));
}

}  // namespace

void settle_torchrun_logs(const TorchrunFlags& flags, Options& options,
                          const Environment& environment) {
  TorchrunLogs& logs = options.torchrun.logs;
  logs.redirects = read_streams(flags.find("redirects"));
  logs.tee = read_streams(flags.find("tee"));
  logs.duplicate_filters = {read_filters(flags.find("duplicate-stdout-filters")),
                            read_filters(flags.find("duplicate-stderr-filters"))};
  if (const auto* shown = flags.find("local-ranks-filter")) {
    for (const std::string_view rank : split(shown->text, ',')) {
      logs.shown_local_ranks.insert(parse_count(shown->who, trim(rank), 0, max_ranks));
    }
  }
  if (const auto* role = flags.find("role")) logs.role = role->text;
  const std::string inherited =
      lookup(environment, "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE").value_or("");
  if (!inherited.empty()) logs.prefix = inherited;
  if (const auto* prefix = flags.find("log-line-prefix-template")) logs.prefix = prefix->text;

  const auto* given = flags.find("log-dir");
  if (given != nullptr ? given->text == "/dev/null" : !needs_files(logs)) return;
  std::string run = options.torchrun.for_ranks.run_id;
  std::ranges::replace(run, '/', '_');
  run = fmt::format("{}_{}", run.empty() ? "none" : run, random_hex(8));
  const std::filesystem::path base =
      given != nullptr ? given->text : lookup(environment, "TMPDIR").value_or("/tmp");
  logs.folder = std::filesystem::absolute(base / (given != nullptr ? run : "torchelastic_" + run));
  logs.folder_is_temporary = given == nullptr;
  options.torchrun.for_ranks.log_folder = logs.folder;
}

}  // namespace xrun
