#include "agent/inspection/libxrun_meters.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "agent/inspection/logged_calls.hpp"
#include "agent/inspection/metering.hpp"

namespace xrun {
namespace {

std::optional<CallLog> head_of(const Fd& file) {
  constexpr ssize_t bytes = offsetof(CallLog, waits);
  CallLog log;
  if (!file || pread(file.get(), &log, bytes, 0) != bytes) return std::nullopt;
  return log;
}

}  // namespace

void LibxrunMeters::find_log(Client& client) {
  for (Fd& file : open_call_logs(client.pid)) {
    const std::optional<CallLog> log = head_of(file);
    if (!log || !std::string_view(log->job_id.data(), log->job_id.size()).starts_with(job_id_))
      continue;
    const bool is_taken = std::ranges::any_of(clients_, [&](const auto& entry) {
      const Client& other = entry.second;
      return other.log && other.pid == client.pid && other.generation == log->generation;
    });
    if (is_taken) continue;
    client.log = std::move(file);
    client.generation = log->generation;
    return;
  }
}

std::map<int, LibxrunMeters::Reading> LibxrunMeters::read(const Clients& clients) {
  for (const auto& [id, pid] : clients) {
    Client& client = clients_[id];
    client.pid = pid;
    // Ever more rarely, since a user of xrun/rendezvous.h has none.
    if (!client.log && std::has_single_bit(++client.looks)) find_log(client);
  }
  std::map<int, Reading> readings;
  for (auto& [id, client] : clients_) {
    const std::optional<CallLog> log = head_of(client.log);
    if (!log) continue;
    RankStatus status;
    add_to_meter(status, log->calls, log->wait_clock, Clock::now());
    const Duration total = status.meter->waited;
    Reading& reading = readings[log->rank];
    reading.pid = client.pid;
    reading.waited += std::max(0ms, total - std::exchange(client.waited, total));
  }
  std::erase_if(clients_, [&](const auto& entry) { return !clients.contains(entry.first); });
  return readings;
}

}  // namespace xrun
