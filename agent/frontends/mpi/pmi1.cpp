#include "agent/frontends/mpi/pmi1.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr size_t max_key_bytes = 64;
constexpr size_t max_value_bytes = 1024;

std::string as_vector(const std::vector<RankMap::Block>& blocks, bool only_first_round) {
  std::string text = "(vector";
  for (const RankMap::Block& block : blocks) {
    for (int round = 0; round < (only_first_round ? 1 : block.rounds); ++round) {
      text += fmt::format(",({},{},{})", block.first_node, block.nodes, block.per_node);
      if (text.size() + 1 >= max_value_bytes) return "";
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

Pmi1Session::Pmi1Session(Identity identity, FencedStore& store, Effects effects)
    : identity_(std::move(identity)), store_(store), effects_(std::move(effects)) {}

void Pmi1Session::feed(std::string_view bytes) {
  input_ += bytes;
  serve_waiting_lines();
}

void Pmi1Session::leave_barrier() {
  left_barrier_ = std::exchange(begun_, true);
  if (left_barrier_) effects_.reply("cmd=barrier_out\n");
  listening_ = true;
  serve_waiting_lines();
}

void Pmi1Session::serve_waiting_lines() {
  std::string_view rest = input_;
  for (size_t end = 0; listening_ && (end = rest.find('\n')) <= max_pmi1_line_bytes;) {
    serve(Pmi1Request(rest.substr(0, end)));
    rest.remove_prefix(end + 1);
  }
  input_.erase(0, input_.size() - rest.size());
  if (input_.size() > max_pmi1_line_bytes) {
    throw ProtocolError(fmt::format("a request is longer than {} bytes", max_pmi1_line_bytes));
  }
}

void Pmi1Session::serve(const Pmi1Request& request) {
  const auto reply = [this](const std::string& text) { effects_.reply("cmd=" + text + "\n"); };
  const std::string_view command = request.field("cmd");
  left_barrier_ = false;
  if (command == "initack") {
    reply(fmt::format("initack\ncmd=set size={}\ncmd=set rank={}\ncmd=set debug=0", identity_.size,
                      identity_.rank));
  } else if (command == "init") {
    if (request.field("pmi_version") != "1") throw ProtocolError("only version 1 is served");
    reply("response_to_init pmi_version=1 pmi_subversion=1 rc=0");
  } else if (command == "get_maxes") {
    reply(fmt::format("maxes kvsname_max=256 keylen_max={} vallen_max={}", max_key_bytes,
                      max_value_bytes));
  } else if (command == "get_appnum") {
    reply(fmt::format("appnum appnum={}", identity_.program));
  } else if (command == "get_universe_size") {
    reply(fmt::format("universe_size size={}", identity_.size));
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
    listening_ = false;
    unfenced_bytes_ = 0;
    effects_.enter_barrier(store_.take_unfenced(identity_.rank));
  } else if (command == "finalize") {
    effects_.finalize();
    reply("finalize_ack");
  } else if (command == "abort") {
    const std::string_view digits = request.field("exitcode");
    int code = 1;
    std::from_chars(digits.data(), digits.data() + digits.size(), code);
    effects_.abort(code);
  } else if (request.field("mcmd") == "spawn") {
    listening_ = false;  // the lines that follow are its arguments
    effects_.spawn();
  } else if (command == "publish_name" || command == "unpublish_name" || command == "lookup_name") {
    reply(fmt::format("{}_result rc=1 msg=not_supported_by_xrun", split(command, '_')[0]));
  } else {
    throw ProtocolError("unknown command " + quote(command));
  }
}

void Pmi1Session::put(std::string_view key, std::string_view value) {
  if (key.empty() || key.size() > max_key_bytes || value.size() > max_value_bytes) {
    throw ProtocolError(fmt::format("a key has 1 to {} bytes, and a value at most {}",
                                    max_key_bytes, max_value_bytes));
  }
  unfenced_bytes_ += key.size() + value.size();
  if (unfenced_bytes_ > max_pmi1_unfenced_bytes) {
    throw ProtocolError(
        fmt::format("over {} MiB were put before a barrier", max_pmi1_unfenced_bytes >> 20));
  }
  store_.put(identity_.rank, std::string(key), std::string(value));
}

std::string Pmi1Session::get(std::string_view key) const {
  const std::optional<std::string> value = store_.get(identity_.rank, key);
  return value ? "rc=0 msg=success value=" + *value : "rc=-1 msg=key_not_found value=unknown";
}

}  // namespace xrun
