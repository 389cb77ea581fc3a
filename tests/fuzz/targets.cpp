// libFuzzer targets for the parsers that strangers or careless files can feed; see scripts/fuzz.
// Besides crashes, each checks that the result does not depend on how the bytes were cut up.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "agent/frontends/frameworks/http_request.hpp"
#include "agent/frontends/mpi/pmi1.hpp"
#include "agent/frontends/mpi/pmi2.hpp"
#include "agent/inspection/output_tail.hpp"
#include "common/error.hpp"
#include "fuzz/checks.hpp"
#include "launcher/plan/rank_file.hpp"
#include "rendezvous/net/signed_message.hpp"
#include "rendezvous/protocol/debugger_messages.hpp"
#include "rendezvous/protocol/driver_message.hpp"
#include "rendezvous/protocol/immediate_store_messages.hpp"
#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/join_messages.hpp"
#include "rendezvous/protocol/membership_messages.hpp"
#include "rendezvous/protocol/preload_messages.hpp"
#include "rendezvous/protocol/spawn_messages.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"
#include "rendezvous/status/activity.hpp"
#include "rendezvous/status/exit_details.hpp"
#include "rendezvous/status/status_messages.hpp"
#include "scheduler_adapters/schedulers.hpp"
#include "support/unfolding.hpp"

namespace {

using namespace xrun;
using namespace xrun::fuzz;

// `read` is given the bytes as pieces, and returns an account of what it made of them.
template <typename Read>
void check_any_cut(std::string_view bytes, const Read& read) {
  const size_t size = bytes.size() % 7 + 1;
  std::vector<std::string_view> pieces;
  for (size_t at = 0; at < bytes.size(); at += size) pieces.push_back(bytes.substr(at, size));
  require(read(pieces) == read(std::vector{bytes}));
}

template <typename... Messages>
void decode_as_one_of(const Frame& frame) {
  const auto check = [&]<typename Message>(Message*) {
    if (frame.type != Message::type) return;
    const Frame tidy = encode(decode<Message>(frame));
    require(encode(decode<Message>(tidy)).body == tidy.body);
  };
  (check(static_cast<Messages*>(nullptr)), ...);
}

void fuzz_frames(std::string_view bytes) {
  check_any_cut(bytes, [](const auto& pieces) {
    std::string account;
    try {
      FrameDecoder decoder;
      for (const std::string_view piece : pieces) {
        decoder.feed(piece);
        while (const std::optional<Frame> frame = decoder.next()) {
          append_frame(*frame, account);
          if (frame->type == Output::type) require(encode(take_output(*frame)).body == frame->body);
          decode_as_one_of<Ticket, Announcement, Directions, CheckIn, Assignments, ProbeReport,
                           StartFault, Launch, RankEnded, Routed, Failure, AgentSignalled, Killed,
                           Join, Welcome, Put, Get, Abort, Notice, FenceArrival, Absent,
                           StatusQuery, StatusReply, CallQuery, CallReply, Stop, ExitDetails,
                           Milestones, Activity, DriverMessage, JoinRequest, JobEnded, AgentNews,
                           AttemptBegan, SpawnLaunch, SpawnRequest, NameRequest, SubsetFence,
                           MpiReply, Resize>(*frame);
          decode_as_one_of<AgentLost, AttemptDone, Input, SpawnFrame, ModexRequest, HealthQuery,
                           HealthReport, LearnedModules, StoreRequest, StoreReply, HandleUpdate,
                           KeyboardWanted, KeyboardAnswer, KeyboardReturned, Keystrokes>(*frame);
        }
      }
    } catch (const ProtocolError&) {
      account += "refused";
    }
    return account;
  });
}

// Nothing that the fuzzer makes up has the key's signature, and whatever is signed is read back.
void fuzz_signed(std::string_view bytes) {
  static const JobKey key("job", std::string(JobKey::bytes, 'k'));
  const auto read = [](const auto& pieces) {
    std::string arrived;
    std::string account;
    try {
      for (const std::string_view piece : pieces) {
        arrived += piece;
        while (const auto message = take_signed(key, SignedMessage::Kind::question, arrived))
          account += message->frame.body;
      }
    } catch (const ProtocolError&) {
      account += "refused";
    }
    return account;
  };
  check_any_cut(bytes, read);
  const std::string forged = read(std::vector{bytes});
  require(forged.empty() || forged == "refused");
  const std::string real = sign(key, make_question({Announcement::type, 0, std::string(bytes)}));
  check_any_cut(real, read);
  require(read(std::vector<std::string_view>{real}) == bytes);
}

template <typename Session>
void fuzz_pmi(std::string_view bytes) {
  check_any_cut(bytes, [](const auto& pieces) {
    std::string account;
    FencedStore store;
    bool in_barrier = true;
    const PmiSession::Effects effects{
        .reply = [&](const std::string& line) { account += line; },
        .enter_barrier =
            [&](Entries entries) {
              store.merge(std::move(entries));
              in_barrier = true;
            },
        .abort = [&](int code) { account += std::to_string(code); },
        .spawn = [&](const SpawnRequest& request) { account += to_bytes(request); },
        .finalize = [&] { account += "finalize"; },
        .ask_root = [&](const Frame& frame) { account += frame.body; }};
    const PmiSession::Identity identity{.rank = 1, .size = 2, .store_name = "store"};
    NodeAttributes attributes;
    Session session = [&] {
      if constexpr (std::is_same_v<Session, Pmi2Session>) {
        return Session(identity, store, attributes, effects);
      } else {
        return Session(identity, store, effects);
      }
    }();
    const auto pass_barriers = [&] {
      while (std::exchange(in_barrier, false)) session.leave_barrier();
    };
    try {
      pass_barriers();
      for (const std::string_view piece : pieces) {
        session.feed(piece);
        pass_barriers();
      }
    } catch (const ProtocolError&) {
      account += "refused";
    }
    return account;
  });
}

void fuzz_http(std::string_view bytes) {
  constexpr size_t largest_body = 100;
  check_any_cut(bytes, [](const auto& pieces) -> std::string {
    HttpRequestParser parser(largest_body);
    for (const std::string_view piece : pieces) parser.feed(piece);
    if (parser.refusal()) return parser.refusal()->bytes();
    const HttpRequest* request = parser.request();
    if (request == nullptr) return "";
    require(request->body.size() <= largest_body);
    return request->method + " " + request->target + " " + request->body;
  });
}

template <typename Read>
void check_allocation(const Read& read) {
  try {
    const std::optional<Allocation> allocation = read();
    if (!allocation) return;
    require(!allocation->hosts.empty());
    for (const Host& host : allocation->hosts) {
      require(host.slots > 0 && !host.name.empty() && host.name.front() != '-');
      require(host.name.find_first_of(" \t\n;&|$`'\"<>(){}\\") == std::string::npos);
    }
  } catch (const Error& error) {
    require(error.status() == exit_status::bad_input);
  }
}

// The first byte chooses the format.
void fuzz_hosts(std::string_view bytes) {
  if (bytes.empty()) return;
  const std::string text(bytes.substr(1));
  const Fd file(memfd_create("hosts", 0));
  require(write_all(file.get(), text) == 0);
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  const std::string first = text.substr(0, text.find('\n'));
  const std::string second = text.substr(std::min(first.size() + 1, text.size()));
  check_allocation([&]() -> std::optional<Allocation> {
    switch (bytes.front()) {
      case 'H': return parse_host_option(text);
      case 'S':
        return read_scheduler_allocation({{"SLURM_JOB_ID", "1"},
                                          {"SLURM_JOB_NODELIST", first},
                                          {"SLURM_TASKS_PER_NODE", second}});
      case 'G':
        return read_scheduler_allocation(
            {{"JOB_ID", "1"}, {"SGE_ROOT", "/"}, {"PE_HOSTFILE", path}});
      case 'P': return read_scheduler_allocation({{"PBS_JOBID", "1"}, {"PBS_NODEFILE", path}});
      case 'L': return read_scheduler_allocation({{"LSB_JOBID", "1"}, {"LSB_MCPU_HOSTS", text}});
      case 'R': return read_rank_file(path, parse_host_option("a,b")).hosts.allocation;
      default: return read_hostfile(path);
    }
  });
}

// Each part begins with a byte that gives its rank and the pause after it.
void fuzz_folding(std::string_view bytes) {
  Unfolding job;
  for (const std::string_view part : split(bytes, '|')) {
    if (part.empty()) continue;
    job.feed(part.front() & 3, part.substr(1));
    job.wait((part.front() >> 2 & 7) * 50ms);
  }
  require(job.finish(true).empty());
}

void fuzz_last_words(std::string_view bytes) {
  OutputTail tail(0, {.shown_ranks = RankSet()});
  int stream = 0;
  for (const std::string_view part : split(bytes, '|')) tail.add(Stream(++stream % 2), part);
  const ExitDetails details = tail.exit_details(1);
  const auto has_gist = [&](const auto& lines) {
    return std::ranges::count(lines, details.words.gist) > 0;
  };
  require(!details.has_traceback || has_gist(details.words.errors) ||
          has_gist(details.words.output));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using Target = void (*)(std::string_view);
  static const std::map<std::string, Target> targets{
      {"frames", fuzz_frames},
      {"signed", fuzz_signed},
      {"pmi1", fuzz_pmi<Pmi1Session>},
      {"pmi2", fuzz_pmi<Pmi2Session>},
      {"http", fuzz_http},
      {"hosts", fuzz_hosts},
      {"folding", fuzz_folding},
      {"last_words", fuzz_last_words},
      {"command_line", command_line},
      {"ssh_files", ssh_files},
      {"container_script", container_script},
      {"scheduler_answer", scheduler_answer},
      {"status_relay", status_relay},
      {"screen", screen},
  };
  static const Target target = targets.at(std::getenv("FUZZ_TARGET"));
  target({data, size});
  return 0;
}
