// Frames as docs/protocol.md defines them.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace xrun {

inline constexpr int protocol_version = 8;
inline constexpr size_t frame_header_bytes = 9;
inline constexpr size_t max_frame_body_bytes = size_t{256} << 20;

enum class MessageType : uint8_t {
  heartbeat = 1,

  ticket = 10,
  greeting = 11,
  check_in = 12,
  assignments = 13,
  probe_report = 14,
  attach = 15,
  attached = 16,
  announcement = 17,
  directions = 18,
  start_fault = 19,

  launch = 20,
  signal = 21,
  stop = 22,
  input = 23,
  input_wanted = 24,
  output = 25,
  credit = 26,
  rank_ended = 27,
  failure = 28,
  notice = 29,
  subtree_done = 30,
  agent_lost = 31,
  routed = 32,
  status_query = 33,
  status_reply = 34,
  exit_details = 35,
  agent_signalled = 36,
  killed = 37,
  child_silent = 38,
  attempt_done = 39,

  fence_opened = 40,
  fence_arrival = 41,
  fence_release = 42,
  absence_query = 43,
  absent = 44,
  abort = 45,

  join = 50,
  welcome = 51,
  refusal = 52,
  put = 53,
  fence = 54,
  fence_done = 55,
  get = 56,
  value = 57,
  ready = 58,

  spawn_frame = 60,
  spawn_launch = 61,
  hold = 62,

  handle_update = 64,
  store_request = 65,
  store_reply = 66,

  milestones = 70,
  status_request = 71,
  job_summary = 72,
  status_text = 73,
  call_query = 74,
  call_reply = 75,
  call_alarm = 76,
  batch = 77,

  modex_request = 80,
  pmix_job = 81,
  pmix_event = 82,
  pmix_fence = 83,
  spawn_request = 84,
  name_request = 85,
  subset_fence = 86,
  mpi_reply = 87,

  challenge = 90,
  rank_request = 91,
  servers_proof = 92,
  rank_assignment = 93,
  server_fence = 94,
  wait_timeout = 95,

  peer_secret = 100,
  peer_body = 101,

  join_request = 110,
  job_ended = 111,
  agent_news = 112,
  output_seen = 113,
  attempt_began = 114,

  dismissal = 116,
  health_query = 117,
  health_report = 118,

  learned_modules = 120,
  fork_server_remark = 121,

  resize = 140,

  keyboard_wanted = 150,
  keyboard_answer = 151,
  keyboard_returned = 152,
  keystrokes = 153,
  debugger_output = 154,
  deadline_pause = 155,

  activity = 160,

  follow_request = 170,
  follow_view = 171,
  follow_end = 172,
  relay_search = 173,
  relay_findings = 174,

  driver_message = 180,
};

struct Frame {
  MessageType type{};
  uint32_t request = 0;  // a reply repeats its request's; 0 where none is expected
  std::string body;
};

// The peer sent something that the protocol does not allow.
class ProtocolError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void reject_unexpected(const Frame& frame);

std::string frame_header(MessageType type, uint32_t request, size_t body_bytes);
void append_frame(const Frame& frame, std::string& bytes);

// Cuts a byte stream into frames. Whatever a header claims, it allocates at most 512 KiB beyond
// the bytes that have arrived.
class FrameDecoder {
 public:
  void feed(std::string_view bytes);
  std::optional<Frame> next();

 private:
  void read_header();

  std::list<Frame> whole_;
  std::string header_;  // of partial_, once it is complete
  Frame partial_;
  uint32_t length_ = 0;
};

}  // namespace xrun
