#include "rendezvous/pmix/session.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/os/background_thread.hpp"
#include "common/os/shared_library.hpp"
#include "common/text/text.hpp"
#include "rendezvous/client/interruption.hpp"
#include "rendezvous/client/rendezvous.hpp"
#include "rendezvous/peer/peer_info.hpp"

namespace xrun::pmix {
namespace {

// Open MPI 5 looks again only after 2 s if it is asked for a key that is not there yet.
constexpr Duration head_start_under_prte = 100ms;
constexpr Duration time_to_end_job = 2s;

// How many programs have joined as this rank before, and could see the server's folder. The count
// is the length of a file there, which the launcher removes.
std::optional<off_t> count_earlier_programs(const Environment& environment,
                                            const pmix_proc_t& self) {
  const std::string folder = lookup(environment, "PMIX_SERVER_TMPDIR").value_or("");
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0 || (status.st_mode & S_IWOTH) != 0) return std::nullopt;
  std::string job = self.nspace;
  std::replace(job.begin(), job.end(), '/', '_');
  const std::string path = fmt::format("{}/xrun.{}.{}", folder, job, self.rank);
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file || write_all(file.get(), "+") != 0) return std::nullopt;
  return lseek(file.get(), 0, SEEK_CUR) - 1;
}

template <typename T>
bool is_answered_soon(const std::future<T>& future) {
  return wait_interruptibly(init_slice, [&](Duration slice) {
    return future.wait_for(slice) == std::future_status::ready;
  });
}

}  // namespace

// PMIx reads a call's arguments until it calls back, which may be after we have given up.
struct Session::Question {
  static void answer(pmix_status_t status, pmix_value_t* value, void* question) {
    const std::unique_ptr<Question> self(static_cast<Question*>(question));
    Answer result{status};
    switch (status == PMIX_SUCCESS && value != nullptr ? value->type : PMIX_UNDEF) {
      case PMIX_BYTE_OBJECT: result.bytes.assign(value->data.bo.bytes, value->data.bo.size); break;
      case PMIX_STRING: result.bytes = value->data.string ? value->data.string : ""; break;
      case PMIX_UINT32: result.number = static_cast<int>(value->data.uint32); break;
      default: break;
    }
    self->promise.set_value(std::move(result));
  }

  pmix_proc_t process{};
  std::string key;
  std::vector<pmix_info_t> directives;
  std::promise<Answer> promise;
};

Session::Session(const Environment& environment, Duration timeout, std::string_view meeting_call)
    : library_(Library::open(environment)), timeout_(timeout), call_(meeting_call) {
  const auto self = std::make_shared<pmix_proc_t>();
  call("PMIx_Init", [init = library_.init, self] { return init(self.get(), nullptr, 0); });
  self_ = *self;
  // Under PMIx 4 a step's later programs have only a part of these facts at hand.
  size_ = await(ask(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, Source::owner), "PMIx_Get").number;
  if (size_ < 1 || size_ > max_ranks || rank() < 0 || rank() >= size_) {
    fail("PMIx says that this is rank {} of {}", self_.rank, size_);
  }
  is_on_one_node_ =
      await(ask(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, Source::own_copy), "PMIx_Get").number == size_;
  // A container may have another name.
  host_ = lookup(environment, "PMIX_HOSTNAME").value_or(this_host_name());

  if (size_ == 1) return;
  const std::optional<off_t> earlier = count_earlier_programs(environment, self_);
  const int turn = take_turn(static_cast<int>(earlier.value_or(0)));
  has_fresh_key_ = earlier || turn > 0;
  // The same in every protocol version, so that another version's rank is found, and refused.
  key_ = fmt::format("xrun.card.{}", turn);
}

// Each program leaves a mark at the server, since a container may hide the file that counts them.
// The file still serves where a server does not give marks back.
int Session::take_turn(int first_possible) {
  for (int turn = first_possible;; ++turn) {
    std::string mark = fmt::format("xrun.turn.{}", turn);
    if (await(ask(self_.rank, mark, Source::server), "PMIx_Get").status == PMIX_SUCCESS) continue;
    put(std::move(mark), "+");
    return turn;
  }
}

std::string Session::host_of(int some_rank) const {
  return await(ask(some_rank, PMIX_HOSTNAME, Source::own_copy), "PMIx_Get").bytes;
}

void Session::publish(std::string info) { put(key_, std::move(info)); }

void Session::put(std::string key, std::string bytes) {
  call("PMIx_Put", [library = library_, key = std::move(key), bytes = std::move(bytes)]() mutable {
    pmix_value_t value{.type = PMIX_BYTE_OBJECT};
    value.data.bo = {bytes.data(), bytes.size()};
    const pmix_status_t status = library.put(PMIX_GLOBAL, key.c_str(), &value);
    return status == PMIX_SUCCESS ? library.commit() : status;
  });
}

// A server holds the question until rank 0 has put something, which an earlier program may have.
std::string Session::fetch() {
  if (!is_on_one_node_ && std::string_view(self_.nspace).starts_with("prte")) {
    sleep_interruptibly(head_start_under_prte);
  }
  Deadline deadline(timeout_);
  for (Duration pause = 2ms;; pause = std::min(2 * pause, init_slice)) {
    std::future<Answer> future = ask(0, key_, Source::owner);
    while (!is_answered_soon(future)) check_wait_for_info(deadline);
    Answer answer = future.get();
    if (answer.status == PMIX_SUCCESS) return std::move(answer.bytes);
    if (answer.status == PMIX_ERR_UNREACH || answer.status == PMIX_ERR_LOST_CONNECTION) {
      fail("PMIx_Get failed: {}", library_.error_string(answer.status));
    }
    check_wait_for_info(deadline);
    sleep_interruptibly(pause);
  }
}

// The ranks cannot talk yet, so two of them warn: the last in case rank 1 is late as well.
void Session::check_wait_for_info(Deadline& deadline) const {
  const Duration warn_after = (rank() == 1 ? 1 : 3) * init_warning_time;
  const auto wait = [&] {
    return WaitReport{.awaited = name_ranks({0}, [this](int first) { return host_of(first); }),
                      .until = WaitReport::Until::it_calls,
                      .call = call_,
                      .waited = warn_after};
  };
  if ((rank() == 1 || rank() == size_ - 1) && deadline.should_warn(warn_after)) {
    peer::tell_user(wait().as_warning());
  }
  if (deadline.has_expired()) throw Aborted(AbortCause::deadline, peer::gave_up(wait(), timeout_));
}

std::string Session::doubt_about_info() const {
  if (has_fresh_key_) return "";
  return ". If an earlier program of this step used libxrun, PMIX_SERVER_TMPDIR must be writable";
}

// It goes early, so that the program may end in any way, even by _exit or exec, unless an MPI that
// is yet to start may need it: before version 5, a rank's second connection lacks facts that
// Open MPI needs. Open MPI 5.0.11, on the other hand, cannot start while a connection is open.
void Session::finish() {
  if (was_open_ || library_.major_version >= 5 || !SharedLibrary::find_loaded("MPI_Init")) {
    finalize();
  }
}

void Session::finalize() {
  is_open_ = false;
  call("PMIx_Finalize", [finalize = library_.finalize] { return finalize(nullptr, 0); });
}

void Session::end_job(int status) {
  timeout_ = time_to_end_job;
  call("PMIx_Abort", [abort = library_.abort, status, reason = call_ + " failed"] {
    return abort(status, reason.c_str(), nullptr, 0);
  });
}

// On another thread, since it may block for good. The thread that PMIx starts thereby inherits a
// mask that leaves all signals to the program.
void Session::call(const char* name, const std::function<pmix_status_t()>& function) const {
  const auto promise = std::make_shared<std::promise<Answer>>();
  std::future<Answer> answer = promise->get_future();
  BackgroundThread thread;
  thread.run([promise, function] { promise->set_value({function()}); });
  const pmix_status_t status = await(std::move(answer), name).status;
  if (status == PMIX_SUCCESS) return;
  fail("{} failed: {} ({})", name, library_.error_string(status), library_.description);
}

std::future<Session::Answer> Session::ask(pmix_rank_t rank, const std::string& key,
                                          Source source) const {
  auto* question = new Question;
  question->process = self_;
  question->process.rank = rank;
  question->key = key;
  std::vector<pmix_info_t>& directives = question->directives;
  constexpr pmix_value_t yes{PMIX_BOOL, {.flag = true}};
  if (source == Source::own_copy) directives = {{.key = PMIX_OPTIONAL, .value = yes}};
  if (source == Source::server) {
    // What it holds for its own node is split among stores, and a rank's programs use different
    // ones.
    directives = {{.key = PMIX_IMMEDIATE, .value = yes},
                  {.key = PMIX_DATA_SCOPE, .value = {PMIX_SCOPE, {.scope = PMIX_REMOTE}}}};
  }
  std::future<Answer> answer = question->promise.get_future();
  const pmix_status_t status = library_.get_nb(&question->process, question->key.c_str(),
                                               directives.empty() ? nullptr : directives.data(),
                                               directives.size(), Question::answer, question);
  if (status != PMIX_SUCCESS) Question::answer(status, nullptr, question);
  return answer;
}

Session::Answer Session::await(std::future<Answer> answer, const char* name) const {
  for (Deadline deadline(timeout_); !is_answered_soon(answer);) {
    if (deadline.should_warn()) {
      peer::tell_user(fmt::format("the launcher's PMIx server on {} has not answered {} for {}",
                                  this_host_name(), name, format_duration(init_warning_time)));
    }
    if (!deadline.has_expired()) continue;
    throw Aborted(AbortCause::deadline,
                  peer::gave_up({"the launcher", WaitReport::Until::it_answers, name}, timeout_));
  }
  return answer.get();
}

}  // namespace xrun::pmix
