#include "agent/frontends/mpi/pmix_server/server.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <climits>
#include <deque>
#include <filesystem>
#include <set>

#include "agent/frontends/mpi/pmix_server/job_data.hpp"
#include "agent/frontends/mpi/pmix_server/library.hpp"
#include "agent/frontends/mpi/pmix_server/requests.hpp"
#include "agent/process/pmix_process.hpp"
#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"
#include "rendezvous/net/link.hpp"

namespace xrun {
namespace {

using Event = PmixEvent::Kind;

constexpr unsigned seconds_to_clean_up = 5;

// How the library is to be answered.
struct Waiter {
  pmix_modex_cbfunc_t callback = nullptr;
  void* context = nullptr;
};

class Server {
 public:
  Server();
  [[noreturn]] void run();

 private:
  static pmix_server_module_t upcalls();
  // The library calls on its own thread, and with nothing to find us by but `instance`.
  static void tell_agent(Frame frame);
  static pmix_status_t fence(const pmix_proc_t* ranks, size_t count, std::string data, Waiter);

  void from_agent(const Frame& frame);
  void start();
  void make_folder();
  int port() const;
  void serve(const ModexRequest& request) const;
  void take_reply(MpiReply reply);
  pmix_proc_t process(int rank) const { return to_pmix(job_.name, {rank, job_.world.spawn}); }
  std::span<const int> own_ranks() const { return map_.ranks_on(job_.caller.node); }
  void check(pmix_status_t status, std::string_view action) const;

  static inline Server* instance = nullptr;
  EventLoop loop_;
  Link agent_;
  PmixJob job_;
  RankMap map_;
  PmixServerLibrary library_{};
  bool started_ = false;
  std::string folder_;
  std::deque<Waiter> fences_;
  PmixRequests requests_{loop_, job_, [this](const Frame& frame) { agent_.send(frame); }};
  std::set<int> other_worlds_;  // that the library knows
};

Server::Server() : agent_(loop_, Fd(STDIN_FILENO)) { instance = this; }

void Server::run() {
  agent_.receive([this](const Frame& frame) { from_agent(frame); },
                 [this](const std::string&) { loop_.stop(); });
  loop_.run();
  alarm(seconds_to_clean_up);
  // This removes the shared-memory files that each rank registered. So would finalizing, but that
  // can hang when ranks died in a fence.
  for (const int rank : started_ ? own_ranks() : std::span<const int>()) {
    const pmix_proc_t client = process(rank);
    library_.deregister_client(&client, nullptr, nullptr);
  }
  // The library's thread may be removing parts of it too, which makes a try fail.
  for (int tries = 0; tries < 5 && !folder_.empty(); ++tries) {
    std::error_code error;
    std::filesystem::remove_all(folder_, error);
    if (!error) break;
  }
  _exit(0);
}

void Server::from_agent(const Frame& frame) {
  if (frame.type == PmixJob::type) {
    job_ = decode<PmixJob>(frame);
    try {
      start();
    } catch (const Error& error) {
      agent_.send(encode(Failure{error.status(), error.what()}));
    }
  } else if (frame.type == PmixEvent::type) {
    tell_agent(frame);
  } else if (frame.type == PmixFence::type) {
    const auto [callback, context] = fences_.at(0);
    fences_.pop_front();
    give_data(callback, context, PMIX_SUCCESS, decode<PmixFence>(frame).data);
  } else if (frame.type == MpiReply::type) {
    take_reply(decode<MpiReply>(frame));
  } else if (started_) {
    serve(decode<ModexRequest>(frame));
  }
}

void Server::take_reply(MpiReply reply) {
  for (const WorldLayout& world : reply.worlds) {
    if (world.spawn == job_.world.spawn || !other_worlds_.insert(world.spawn).second) continue;
    PmixInfos data = describe_other_world(job_, world);
    const pmix_status_t status = library_.register_nspace(
        to_pmix(job_.name, {0, world.spawn}).nspace, 0, data.data(), data.size(), nullptr, nullptr);
    if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED)
      reply.outcome = MpiReply::Outcome::failed;
  }
  requests_.take_reply(std::move(reply));
}

void Server::start() {
  library_ = PmixServerLibrary::find(job_);
  map_ = RankMap::from_blocks(job_.world.rank_map);
  make_folder();
  PmixInfos settings;
  settings.add_text(PMIX_SERVER_TMPDIR, folder_);
  settings.add_text(PMIX_SYSTEM_TMPDIR, folder_);
  settings.add_text(PMIX_HOSTNAME, job_.world.hosts[job_.caller.node]);
  settings.add_flag(PMIX_HOSTNAME_KEEP_FQDN, true);
  settings.add_count(PMIX_NODEID, job_.caller.node);
  // A caller who knew any namespace could add itself to it.
  settings.add_text(PMIX_SERVER_NSPACE, namespace_of(job_.name, job_.world.spawn) + "-server");
  settings.add_rank(PMIX_SERVER_RANK, 0);
  // A later version reads a longer table, whose other entries must be null.
  static std::array<pmix_server_module_t, 2> table{upcalls()};
  check(library_.init(table.data(), settings.data(), settings.size()), "start");
  started_ = true;

  PmixInfos data = describe_own_world(job_, folder_);
  check(library_.register_nspace(process(0).nspace, map_.local_size(job_.caller.node), data.data(),
                                 data.size(), nullptr, nullptr),
        "register the job");
  for (const int rank : own_ranks()) {
    const pmix_proc_t client = process(rank);
    check(library_.register_client(&client, geteuid(), getegid(), nullptr, nullptr, nullptr),
          "register a rank");
  }
  agent_.send(encode(PmixEvent{Event::listening, 0, port()}));
}

void Server::make_folder() {
  for (const std::string& parent : {job_.temporary_folder, std::string("/tmp")}) {
    std::string name = parent + "/xrun-mpi-XXXXXX";
    if (!parent.starts_with('/') || mkdtemp(name.data()) == nullptr) continue;
    folder_ = name;
    return;
  }
  fail_with_errno("cannot make a folder for Open MPI in TMPDIR or /tmp");
}

// The library tells it only as a variable for a rank: "name.0;tcp4://127.0.0.1:port".
int Server::port() const {
  const pmix_proc_t client = process(own_ranks().front());
  char** variables = nullptr;
  check(library_.setup_fork(&client, &variables), "describe itself");
  for (; variables != nullptr && *variables != nullptr; ++variables) {
    const std::string_view text = *variables;
    const std::optional<int> number = parse_int(text.substr(text.rfind(':') + 1), 1, USHRT_MAX);
    if (text.starts_with("PMIX_SERVER_URI") && number) return *number;
  }
  fail("the PMIx server does not listen on a TCP port");
}

void Server::serve(const ModexRequest& request) const {
  const auto reply = [](pmix_status_t status, char* data, size_t size, void* context) {
    const std::unique_ptr<MpiReply> answer(static_cast<MpiReply*>(context));
    if (status == PMIX_SUCCESS) answer->data.assign(data, data + size);
    if (status != PMIX_SUCCESS) answer->outcome = MpiReply::Outcome::not_found;
    tell_agent(encode(*answer));
  };
  const pmix_proc_t owner = process(request.owner.rank);
  auto* kept = new MpiReply{.caller = request.caller, .source = request.owner};
  const pmix_status_t status = library_.dmodex_request(&owner, reply, kept);
  if (status != PMIX_SUCCESS) reply(status, nullptr, 0, kept);
}

pmix_server_module_t Server::upcalls() {
  pmix_server_module_t table{};
  table.client_finalized = [](const pmix_proc_t* caller, auto...) {
    tell_agent(encode(PmixEvent{Event::finalized, static_cast<int>(caller->rank)}));
    return PMIX_OPERATION_SUCCEEDED;
  };
  table.abort = [](const pmix_proc_t* caller, void*, int code, auto...) {
    tell_agent(encode(PmixEvent{Event::aborted, static_cast<int>(caller->rank), code}));
    return PMIX_OPERATION_SUCCEEDED;
  };
  table.fence_nb = [](const pmix_proc_t* ranks, size_t count, const pmix_info_t*, size_t,
                      char* data, size_t size, pmix_modex_cbfunc_t callback, void* context) {
    return fence(ranks, count, {data, data + size}, {callback, context});
  };
  PmixRequests::add_upcalls(table);
  table.log = [](const pmix_proc_t* caller, const pmix_info_t* items, size_t count,
                 const pmix_info_t*, size_t, pmix_op_cbfunc_t done, void* context) {
    for (const pmix_info_t& item : std::span(items, count)) {
      if (item.value.type != PMIX_STRING || item.value.data.string == nullptr) continue;
      tell_agent(encode(PmixEvent{Event::logged, static_cast<int>(caller->rank), 0,
                                  std::string(trim(item.value.data.string))}));
    }
    // The library holds a lock that this would take.
    if (done != nullptr) instance->loop_.post([done, context] { done(PMIX_SUCCESS, context); });
  };
  // Without this, any user who called as a tool would be let in. It gets no answer, because libpmix
  // 4.2 unlinks a list item that it never linked when it passes a refusal on.
  table.tool_connected = [](auto...) {};
  // The library takes requests to remove files only if there is a handler for the other kinds.
  table.job_control = [](auto...) { return PMIX_ERR_NOT_SUPPORTED; };
  return table;
}

void Server::tell_agent(Frame frame) {
  instance->loop_.post([frame = std::move(frame)] { instance->agent_.send(frame); });
}

pmix_status_t Server::fence(const pmix_proc_t* ranks, size_t count, std::string data,
                            Waiter waiter) {
  const std::string own_world = instance->process(0).nspace;
  const auto is_own = [&](const pmix_proc_t& rank) { return rank.nspace == own_world; };
  const bool of_all = (count == 1 && ranks[0].rank == PMIX_RANK_WILDCARD) ||
                      std::cmp_equal(count, instance->map_.size());
  if (!of_all || !std::all_of(ranks, ranks + count, is_own)) {
    return instance->requests_.fence(
        {ranks, count}, "fence", std::move(data), [=](MpiReply& reply) {
          give_data(waiter.callback, waiter.context, to_pmix(reply.outcome), std::move(reply.data));
        });
  }
  instance->loop_.post([frame = encode(PmixFence{std::move(data)}), waiter] {
    instance->fences_.push_back(waiter);
    instance->agent_.send(frame);
  });
  return PMIX_SUCCESS;
}

void Server::check(pmix_status_t status, std::string_view action) const {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return;
  fail("the PMIx server could not {}: {}", action, library_.error_string(status));
}

}  // namespace

void run_pmix_server() {
  prctl(PR_SET_NAME, pmix_server_name);
  // A scheduler signals all of a job's processes, and this one has to clean up after the others.
  for (const int ignored : {SIGINT, SIGTERM, SIGHUP}) signal(ignored, SIG_IGN);
  raise_open_file_limit();
  Server().run();
}

}  // namespace xrun
