#include "agent/frontends/mpi/pmi1.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string as_vector(const std::vector<RankMap::Block>& blocks, bool only_first_round) {
  std::string text = "(vector";
  for (const RankMap::Block& block : blocks) {
    for (int round = 0; round < (only_first_round ? 1 : block.rounds); ++round) {
      text += fmt::format(",({},{},{})", block.first_node, block.nodes, block.per_node);
      if (text.size() + 1 >= max_pmi_value_bytes) return "";
    }
  }
  return text + ")";
}

}  // namespace

std::string_view Pmi1Request::field(std::string_view name) const {
  for (std::string_view rest = line_; !rest.empty();) {
    const bool is_last = rest.starts_with("value=") || rest.starts_with("message=");
    const std::string_view word = is_last ? rest : rest.substr(0, rest.find(' '));
    if (word.starts_with(name) && word.substr(name.size()).starts_with('=')) {
      return word.substr(name.size() + 1);
    }
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return {};
}

std::pair<std::string_view, std::string_view> Pmi1Request::service_and_port() const {
  constexpr std::string_view service = " service=";
  constexpr std::string_view port = " port=";
  const size_t start = line_.find(service);
  if (start == std::string_view::npos) throw ProtocolError("a request names no service");
  const std::string_view rest = line_.substr(start + service.size());
  const size_t end = field("cmd") == "publish_name" ? rest.rfind(port) : std::string_view::npos;
  if (end == std::string_view::npos) return {rest, ""};
  return {rest.substr(0, end), rest.substr(end + port.size())};
}

bool pmi1_mapping_fits_in_full(const std::vector<RankMap::Block>& blocks) {
  return !as_vector(blocks, false).empty();
}

std::string pmi1_process_mapping(const RankMap& map) {
  const std::vector<RankMap::Block> blocks = map.blocks();
  return as_vector(blocks, blocks.size() == 1 && !pmi1_mapping_fits_in_full(blocks));
}

void FinalizeBarrier::passed(const Entries& entries) {
  // Shared memory is set up by a broadcast, and then an empty barrier that may end MPI_Init.
  const bool follows_broadcast =
      std::exchange(broadcast_, std::ranges::any_of(entries, [](const auto& entry) {
                      return entry.first.starts_with("-bcast-");
                    }));
  is_latest_ = entries.empty() && !follows_broadcast;
}

size_t Pmi1Session::longest_request() const {
  return spawn_ ? Pmi1SpawnReader::max_line_bytes : max_pmi1_line_bytes;
}

size_t Pmi1Session::serve_next(std::string_view input) {
  const size_t end = input.find('\n');
  if (end == std::string_view::npos) return 0;
  spawn_ ? read_spawn(input.substr(0, end)) : serve(Pmi1Request(input.substr(0, end)));
  return end + 1;
}

void Pmi1Session::serve(const Pmi1Request& request) {
  const std::string_view command = request.field("cmd");
  if (command == "initack") {
    reply(fmt::format("initack\ncmd=set size={}\ncmd=set rank={}\ncmd=set debug=0", identity_.size,
                      identity_.rank));
  } else if (command == "init") {
    if (request.field("pmi_version") != "1")
      throw ProtocolError("PMI-2 must not begin with initack");
    reply("response_to_init pmi_version=1 pmi_subversion=1 rc=0");
  } else if (command == "get_maxes") {
    reply(fmt::format("maxes kvsname_max=256 keylen_max={} vallen_max={}", max_pmi_key_bytes,
                      max_pmi_value_bytes));
  } else if (command == "get_appnum") {
    reply(fmt::format("appnum appnum={}", identity_.program));
  } else if (command == "get_universe_size") {
    reply(fmt::format("universe_size size={}", identity_.universe_size));
  } else if (command == "get_my_kvsname") {
    reply("my_kvsname kvsname=" + identity_.store_name);
  } else if (command == "put") {
    put(request.field("key"), request.field("value"));
    reply("put_result rc=0 msg=success");
  } else if (command == "get") {
    // MPICH asks for this from 4.2 on, which is also when it began to put off finalizing.
    if (request.field("key") == "PMI_mpi_memory_alloc_kinds") finalizes_at_exit_ = true;
    reply("get_result " + get(request.field("key")));
  } else if (command == "barrier_in") {
    enter_barrier();
  } else if (command == "finalize") {
    effects_.finalize();
    reply("finalize_ack");
  } else if (command == "abort") {
    const std::string_view digits = request.field("exitcode");
    int code = 1;
    std::from_chars(digits.data(), digits.data() + digits.size(), code);
    effects_.abort(code);
  } else if (request.field("mcmd") == "spawn") {
    spawn_.emplace();
  } else if (command == "publish_name") {
    serve_name(NameRequest::Operation::publish, request);
  } else if (command == "unpublish_name") {
    serve_name(NameRequest::Operation::unpublish, request);
  } else if (command == "lookup_name") {
    serve_name(NameRequest::Operation::look_up, request);
  } else {
    throw ProtocolError("unknown command " + quote(command));
  }
}

void Pmi1Session::serve_name(NameRequest::Operation operation, const Pmi1Request& request) {
  const std::string name = fmt::format("{}_result", split(request.field("cmd"), '_')[0]);
  const auto [service, port] = request.service_and_port();
  ask_about_name(operation, service, port, [=, this](const MpiReply& answer) {
    if (answer.outcome != MpiReply::Outcome::done) {
      const bool exists = answer.outcome == MpiReply::Outcome::exists;
      return reply(name + (exists ? " rc=1 msg=key_already_present" : " rc=1 msg=key_not_found"));
    }
    reply(name + (answer.data.empty() ? "" : " port=" + answer.data) + " info=ok rc=0 msg=success");
  });
}

void Pmi1Session::read_spawn(std::string_view line) {
  std::optional<SpawnRequest> request = spawn_->read(line);
  if (!request) return;
  spawn_.reset();
  spawn(std::move(*request), [this](const MpiReply& answer) {
    reply(answer.outcome == MpiReply::Outcome::done ? "spawn_result rc=0"
                                                    : "spawn_result rc=-1 msg=refused_by_xrun");
  });
}

std::string Pmi1Session::get(std::string_view key) const {
  const std::optional<std::string> value = store_.get(identity_.rank, key);
  return value ? "rc=0 msg=success value=" + *value : "rc=-1 msg=key_not_found value=unknown";
}

}  // namespace xrun
