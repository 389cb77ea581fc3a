#include "agent/frontends/mpi/pmi1_spawn.hpp"

#include <algorithm>
#include <climits>
#include <utility>

#include "common/text/text.hpp"

namespace xrun {
namespace {

bool is_spawn_field(std::string_view name) {
  constexpr std::string_view names[] = {
      "mcmd",       "nprocs",      "execname",    "totspawns", "spawnssofar", "arg",      "argcnt",
      "preput_num", "preput_key_", "preput_val_", "info_num",  "info_key_",   "info_val_"};
  return std::ranges::count(names, name.substr(0, name.find_last_not_of("0123456789") + 1)) > 0;
}

}  // namespace

std::optional<SpawnRequest> Pmi1SpawnReader::read(std::string_view line) {
  bytes_ += line.size() + 1;
  if (bytes_ > max_bytes)
    throw ProtocolError(fmt::format("a spawn is longer than {} MiB", max_bytes >> 20));
  if (line == "endcmd") {
    finish_command();
    if (count("spawnssofar") >= count("totspawns")) return std::move(request_);
    fields_.clear();
    last_value_ = nullptr;
    return std::nullopt;
  }
  const size_t equals = line.find('=');
  const std::string name(line.substr(0, equals));
  if (equals != std::string_view::npos && is_spawn_field(name) && !fields_.contains(name)) {
    last_value_ = &(fields_[name] = line.substr(equals + 1));
  } else if (last_value_ != nullptr) {  // nothing escapes the line breaks in an argument
    last_value_->append("\n").append(line);
  }
  return std::nullopt;
}

void Pmi1SpawnReader::finish_command() {
  const auto read_pairs = [this](const std::string& kind, Entries& pairs) {
    for (int i = 0; i < count(kind + "_num"); ++i)
      pairs[field(fmt::format("{}_key_{}", kind, i))] = field(fmt::format("{}_val_{}", kind, i));
  };
  SpawnRequest::Command command{.ranks = count("nprocs"), .argv = {field("execname")}};
  for (int i = 1; i <= count("argcnt"); ++i) command.argv.push_back(field(fmt::format("arg{}", i)));
  read_pairs("info", command.info);
  read_pairs("preput", request_.for_children);
  request_.commands.push_back(std::move(command));
}

const std::string& Pmi1SpawnReader::field(const std::string& name) const {
  const auto found = fields_.find(name);
  if (found == fields_.end()) throw ProtocolError("a spawn lacks " + name);
  return found->second;
}

int Pmi1SpawnReader::count(const std::string& name) const {
  if (!fields_.contains(name)) return 0;
  const std::optional<int> number = parse_int(field(name), 0, INT_MAX);
  if (!number) throw ProtocolError(fmt::format("a spawn's {} is {}", name, quote(field(name))));
  return *number;
}

}  // namespace xrun
