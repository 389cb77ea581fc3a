#include "launcher/status/client/follow.hpp"

#include <poll.h>

#include <climits>

#include "common/os/terminal.hpp"
#include "common/text/text.hpp"
#include "launcher/io/answer.hpp"
#include "launcher/io/launcher_signals.hpp"
#include "launcher/status/client/full_screen.hpp"
#include "launcher/status/snapshot.hpp"

namespace xrun {
namespace {

constexpr Duration longest_silence = 10min;

struct ViewEnding {
  int status = 0;
  std::optional<std::string> last_line;  // the launcher's
  std::optional<std::string> loss;       // why the connection closed without it; may be empty
};

// Asks for one view after another, and puts each on the screen or into the pipe.
class Viewer {
 public:
  Viewer(const EventLoop& loop, const JobSearch::Found& found, bool json, bool on_screen)
      : loop_(loop), launcher_(found.launchers), json_(json), silence_(loop) {
    catch_signals();
    if (on_screen)
      screen_.emplace(loop, [this](char key) {
        if (key == 'q' || key == 'Q') end({});
      });
    for (std::string& line : job_heading(found.job)) view_.lines.push_back({std::move(line)});
    launcher_.connect(found.job, std::bind_front(&Viewer::take, this),
                      [this](const std::string& why) { end({.loss = why}); });
    redraw_and_ask();
    await_view();
  }
  Viewer(const Viewer&) = delete;
  Viewer& operator=(const Viewer&) = delete;
  ~Viewer() { launcher_.hang_up(); }

  ViewEnding run() {
    loop_.run();
    return ending_;
  }
  bool has_had_a_view() const { return views_ > 0; }

 private:
  void catch_signals() {
    signals_.emplace(
        loop_,
        LauncherSignals::Handlers{
            .end_job = [this](int signal, bool) { end({exit_status::signal_base + signal}); },
            .signal_ranks = [](int) {},
            .on_resumed = [this] { resume(); },
            .on_suspending =
                [this] {
                  if (screen_) screen_->give_back();
                },
            .on_resized =
                [this] {
                  if (screen_) redraw_and_ask();
                }});
  }

  // The loop serves no signal while the reader stalls, so they then have their default effect.
  bool print(const std::string& text) {
    pollfd reader{STDOUT_FILENO, POLLOUT, 0};
    if (text.size() <= PIPE_BUF && poll(&reader, 1, 0) == 1) return print_answer(text);
    signals_.reset();
    const bool is_read = print_answer(text);
    catch_signals();
    return is_read;
  }

  void take(const Frame& frame) {
    if (frame.type == FollowEnd::type) return end({.last_line = decode<FollowEnd>(frame).line});
    view_ = decode<FollowView>(frame);
    warning_.clear();
    if (!screen_) {
      std::string text = views_ > 0 && !json_ ? "\n" : "";
      for (const ViewLine& line : view_.lines) text += harmless(line.text) + "\n";
      if (!print(text)) return end({});
    }
    ++views_;
    redraw_and_ask();
    await_view();
  }

  void redraw_and_ask() {
    FollowRequest request{.json = json_};
    if (screen_) {
      redraw();
      const WindowSize window = window_of(STDOUT_FILENO);
      request = {.rows = std::max(window.rows - 1, 1), .columns = window.columns};
    }
    launcher_.send(encode(request));
  }

  void redraw() const {
    const auto pause = std::chrono::round<std::chrono::seconds>(view_.pause);
    const std::string pace = pause > 1s ? "; a reading every " + format_duration(pause) : "";
    screen_->draw(view_.lines, "q leaves" + (warning_.empty() ? pace : "; " + warning_));
  }

  void await_view() {
    silence_.start(std::clamp<Duration>(view_.pause, 1s, 1min) + time_for_status, [this] {
      warning_ = "the launcher does not answer; it may be suspended";
      screen_ ? redraw() : void(write_all(STDERR_FILENO, as_message(warning_)));
      silence_.start(longest_silence, [] {
        throw Error(exit_status::deadline,
                    "the launcher has not answered for " + format_duration(longest_silence));
      });
    });
  }

  void resume() {
    if (!screen_) return;
    screen_->take();
    redraw();
  }

  void end(ViewEnding ending) {
    ending_ = std::move(ending);
    launcher_.hang_up();
    loop_.stop();
  }

  EventLoop loop_;
  Launchers& launcher_;
  bool json_;
  FollowView view_;
  int views_ = 0;
  std::string warning_;
  ViewEnding ending_;
  Timer silence_;
  std::optional<LauncherSignals> signals_;
  // Last, so that it is given back while signals are still caught.
  std::optional<FullScreen> screen_;
};

}  // namespace

int follow_job(const EventLoop& loop, const JobSearch& search, const JobSearch::Found& found,
               bool json) {
  const bool on_screen = !json && FullScreen::is_possible();
  std::optional<Viewer> viewer(std::in_place, loop, found, json, on_screen);
  const ViewEnding ending = viewer->run();
  const bool has_had_a_view = viewer->has_had_a_view();
  viewer.reset();

  if (ending.last_line) {
    const bool needs_gap = has_had_a_view && !on_screen && !json;
    print_answer((needs_gap ? "\n" : "") + harmless(*ending.last_line) + "\n");
  }
  if (!ending.loss) return ending.status;
  const std::string fate = search.what_became_of_job();
  if (!ending.loss->empty())
    fail("lost the connection to {}: {}{}", found.launchers.host, *ending.loss, fate);
  if (!has_had_a_view)
    fail("the launcher has just ended, or is older than 0.2 and has no --follow{}", fate);
  fail("the launcher hung up without saying how the job ended; it may have been killed{}", fate);
}

}  // namespace xrun
