#include "rendezvous/peer/peer_info.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/gpu/gpu_lists.hpp"
#include "common/gpu/nvml_faults.hpp"
#include "common/net/port_range.hpp"
#include "common/os/cpu_mask.hpp"
#include "common/text/text.hpp"

namespace xrun::peer {

std::string variable_for(std::string_view option) {
  std::string name = "XRUN_OPT";
  for (const char letter : option.substr(1)) {
    name += letter == '-' ? '_' : static_cast<char>(letter - 'a' + 'A');
  }
  return name;
}

Settings Settings::read(const Environment& environment) {
  const auto given = [&](std::string_view option) {
    return std::string(trim(lookup(environment, variable_for(option)).value_or("")));
  };
  const auto read_duration = [&](std::string_view option, Duration& duration) {
    const std::string text = given(option);
    const std::optional<Duration> value = text.empty() ? duration : parse_duration(text);
    if (!value)
      fail("{} takes a time such as 90s or 5m, not {}", variable_for(option), quote(text));
    duration = *value;
  };
  Settings settings;
  read_duration("--init-timeout", settings.init_timeout);
  read_duration("--stall-timeout", settings.stall_timeout);
  if (const std::string nics = given("--nic"); !nics.empty()) {
    for (const std::string_view nic : split(nics, ',')) settings.nics.emplace_back(trim(nic));
    check_nic_filter(settings.nics, variable_for("--nic"));
  }
  if (const std::string ports = given("--port-range"); !ports.empty()) {
    const std::optional<PortRange> range = parse_port_range(ports);
    if (!range) fail("XRUN_OPT_PORT_RANGE takes ports such as 20000-20100, not {}", quote(ports));
    settings.ports = *range;
  }
  return settings;
}

Duration Settings::init_timeout_in(const Environment& environment) {
  const std::string text = lookup(environment, variable_for("--init-timeout")).value_or("");
  return parse_duration(trim(text)).value_or(Settings{}.init_timeout);
}

Devices Devices::allowed_cpus() {
  const std::vector<int> cpus = read_cpu_mask();
  return {fold_numbers(cpus), static_cast<int>(cpus.size())};
}

Devices Devices::visible_gpus(const Environment& environment) {
  const std::optional<std::string> list = lookup(environment, "CUDA_VISIBLE_DEVICES");
  if (!list) return {"", count_gpus_or_refuse()};
  return {*list, static_cast<int>(gpu_tokens_in(*list).size())};
}

PeerInfo PeerInfo::read(std::string_view bytes) {
  int protocol = 0;  // the one field that every version has
  WireReader(bytes).read(protocol);
  if (protocol != protocol_version) {
    fail("version mismatch: this libxrun speaks protocol {} but another rank's speaks {}",
         protocol_version, protocol);
  }
  return from_bytes<PeerInfo>(bytes);
}

PeerTable::PeerTable(std::vector<const PeerInfo*> infos) : infos_(std::move(infos)) {
  std::map<std::string, int> node_of_host;
  std::vector<int> node_of_rank;
  for (const PeerInfo* info : infos_) {
    const int next = static_cast<int>(node_of_host.size());
    node_of_rank.push_back(node_of_host.try_emplace(info->host, next).first->second);
  }
  map_ = RankMap(std::move(node_of_rank));
}

std::vector<int> PeerTable::sharers(int rank, Devices PeerInfo::*devices) const {
  std::vector<int> ranks;
  for (const int peer : map_.ranks_on(map_.node_of(rank))) {
    if ((infos_[peer]->*devices).list == (infos_[rank]->*devices).list) ranks.push_back(peer);
  }
  return ranks;
}

int PeerTable::gpu_of(int rank) const {
  const int count = infos_[rank]->gpus.count;
  if (count == 0) return -1;
  const std::vector<int> ranks = sharers(rank, &PeerInfo::gpus);
  return static_cast<int>(std::find(ranks.begin(), ranks.end(), rank) - ranks.begin()) % count;
}

bool PeerTable::has_cores_to_spare(int rank) const {
  return std::ssize(sharers(rank, &PeerInfo::cpus)) <= infos_[rank]->cpus.count;
}

std::string gave_up(WaitReport wait, Duration init_timeout) {
  wait.waited = init_timeout;
  wait.setting = variable_for("--init-timeout");
  return wait.as_failure();
}

void tell_user(const std::string& text) { write_all(STDERR_FILENO, as_message(text)); }

}  // namespace xrun::peer
