#include "agent/frontends/mpi/pmix_server/translation.hpp"

#include <algorithm>
#include <climits>
#include <utility>

#include "agent/frontends/mpi/pmix_server/messages.hpp"

namespace xrun {
namespace {

constexpr char text_mark = 's';
constexpr char bytes_mark = 'b';

// Open MPI has translated MPI's info keys into these. Older versions' are not in every header.
constexpr std::pair<std::string_view, std::string_view> info_keys[] = {
    {PMIX_WDIR, "wdir"},
    {PMIX_HOST, "host"},
    {PMIX_HOSTFILE, "hostfile"},
    {PMIX_ADD_HOST, "add-host"},
    {PMIX_MAPBY, "map_by"},
    {PMIX_ADD_HOSTFILE, "add-hostfile"},
    {PMIX_BINDTO, "bind_to"},
    {PMIX_RANKBY, "rank_by"},
    {PMIX_PPR, "ppr"},
    {PMIX_PREFIX, "ompi_prefix"},
    {PMIX_STDIN_TGT, "ompi_stdin_target"},
    {PMIX_DISPLAY_MAP, "display_map"},
    {PMIX_PRELOAD_BIN, "ompi_preload_binary"},
    {PMIX_PRELOAD_FILES, "ompi_preload_files"}};

// The other keys are the libraries' own, and no user's.
void add_info(PmixDirectives directives, Entries& info) {
  for (const auto& [key, name] : info_keys) {
    const pmix_value_t* const value = find_directive(directives, key);
    if (value == nullptr) continue;
    const bool is_text = value->type == PMIX_STRING && value->data.string != nullptr;
    info[std::string(name)] = is_text ? value->data.string : "";
  }
}

std::vector<std::string> words_of(char** list) {
  std::vector<std::string> words;
  for (; list != nullptr && *list != nullptr; ++list) words.emplace_back(*list);
  return words;
}

}  // namespace

const pmix_value_t* find_directive(PmixDirectives directives, std::string_view key) {
  for (const pmix_info_t& directive : directives) {
    if (directive.key == key) return &directive.value;
  }
  return nullptr;
}

pmix_proc_t to_pmix(const std::string& job_name, RankId rank) {
  pmix_proc_t named{.rank = static_cast<pmix_rank_t>(rank.rank)};
  namespace_of(job_name, rank.spawn).copy(named.nspace, PMIX_MAX_NSLEN);
  return named;
}

pmix_status_t to_pmix(MpiReply::Outcome outcome) {
  switch (outcome) {
    case MpiReply::Outcome::done: return PMIX_SUCCESS;
    case MpiReply::Outcome::not_found: return PMIX_ERR_NOT_FOUND;
    case MpiReply::Outcome::exists: return PMIX_EXISTS;
    case MpiReply::Outcome::timed_out: return PMIX_ERR_TIMEOUT;
    default: return PMIX_ERROR;
  }
}

std::optional<std::vector<RankId>> members_from_pmix(const std::string& job_name,
                                                     std::span<const pmix_proc_t> processes) {
  std::vector<RankId> members;
  for (const pmix_proc_t& process : processes) {
    const std::optional<int> spawn = spawn_named(job_name, process.nspace);
    const bool is_all = process.rank == PMIX_RANK_WILDCARD;
    if (!spawn || (!is_all && process.rank > INT_MAX)) return std::nullopt;
    members.push_back({is_all ? SubsetFence::all_ranks : static_cast<int>(process.rank), *spawn});
  }
  std::ranges::sort(members);
  return members;
}

SpawnRequest spawn_from_pmix(PmixDirectives for_all, std::span<const pmix_app_t> apps) {
  SpawnRequest request;
  for (const pmix_app_t& app : apps) {
    SpawnRequest::Command command{.ranks = app.maxprocs, .argv = words_of(app.argv)};
    if (command.argv.empty()) command.argv.emplace_back();
    if (app.cmd != nullptr) command.argv.front() = app.cmd;
    for (const std::string& setting : words_of(app.env)) {
      const size_t equals = setting.find('=');
      if (equals != 0 && equals != std::string::npos)
        command.variables[setting.substr(0, equals)] = setting.substr(equals + 1);
    }
    if (app.cwd != nullptr) command.info["wdir"] = app.cwd;
    add_info(for_all, command.info);
    add_info({app.info, app.ninfo}, command.info);
    request.commands.push_back(std::move(command));
  }
  return request;
}

std::optional<std::string> pack_value(const pmix_value_t& value) {
  if (value.type == PMIX_STRING && value.data.string != nullptr)
    return text_mark + std::string(value.data.string);
  if (value.type != PMIX_BYTE_OBJECT) return std::nullopt;
  const pmix_byte_object_t& bytes = value.data.bo;
  return bytes_mark + std::string(bytes.bytes, bytes.bytes + bytes.size);
}

pmix_value_t unpack_value(std::string& packed) {
  if (packed.empty()) packed = text_mark;
  pmix_value_t value{.type = PMIX_STRING};
  value.data.string = packed.data() + 1;
  if (packed.front() != bytes_mark) return value;
  value.type = PMIX_BYTE_OBJECT;
  value.data.bo = {packed.data() + 1, packed.size() - 1};
  return value;
}

}  // namespace xrun
