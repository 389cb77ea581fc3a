#include "launcher/report/page.hpp"

#include <algorithm>
#include <ctime>
#include <ranges>

#include "common/text/text.hpp"
#include "launcher/report/chart_data.hpp"
#include "launcher/report/last_words.hpp"
#include "page_files.hpp"

namespace xrun {
namespace {

constexpr size_t most_holdups_listed = 10;
constexpr size_t most_attempts_listed = 20;
constexpr size_t most_worlds_quoted = 8;

using ShownWorlds = std::span<const ShownWorld>;

struct WorldHoldup {
  const ShownWorld* world;
  Holdup holdup;

  int64_t percent() const {
    const Duration time = std::max(world->ended - world->record.launched, 1ms);
    return std::min<int64_t>(100 * holdup.lost / time, 100);
  }
};

// The worst first.
std::vector<WorldHoldup> all_holdups(ShownWorlds worlds) {
  std::vector<WorldHoldup> all;
  for (const ShownWorld& world : worlds) {
    for (const Holdup& holdup : world.holdups.ranks) all.push_back({&world, holdup});
  }
  std::ranges::stable_sort(all, std::greater(), [](const auto& each) { return each.holdup.lost; });
  return all;
}

ShownWorlds of_last_attempt(ShownWorlds worlds) {
  const auto first = std::ranges::find_if(
      worlds, [&](const ShownWorld& world) { return &world.attempt == &worlds.back().attempt; });
  return {first, worlds.end()};
}

const ShownWorld* world_of_culprit(ShownWorlds worlds) {
  const auto found = std::ranges::find_if(
      worlds, [](const ShownWorld& world) { return world.history.culprit.has_value(); });
  return found == worlds.end() ? nullptr : &*found;
}

std::string outcome_in_words(const Timeline& timeline, bool is_requeued, bool has_culprit) {
  const int status = timeline.outcome.status;
  const int restarts = static_cast<int>(timeline.attempts.size()) - 1;
  const std::string after = restarts > 0 ? " after " + count_of(restarts, "restart") : "";
  if (status == 0) return "Succeeded" + after;
  if (is_requeued) return "Requeued" + after;
  if (status > exit_status::signal_base && !has_culprit)
    return "Ended by " + signal_name(status - exit_status::signal_base) + after;
  if (timeline.attempts.empty()) return "Did not start";
  return (status == exit_status::deadline ? "Timed out" : "Failed") + after;
}

Markup verdict(const Timeline& timeline, ShownWorlds worlds) {
  Markup lines;
  const ShownWorld* const blamed = world_of_culprit(of_last_attempt(worlds));
  if (blamed != nullptr)
    lines += html(R"(<p id="culprit">Culprit: {}</p>)", blamed->link(*blamed->history.culprit));
  if (!timeline.outcome.reason.empty())
    lines += html(R"(<p id="reason">{}</p>)", timeline.outcome.reason);
  const std::vector<WorldHoldup> holdups = all_holdups(worlds);
  if (holdups.empty()) return lines;
  const auto& [world, worst] = holdups.front();
  if (world == blamed && worst.rank == world->history.culprit) return lines;
  const Markup more = html(R"( <a href="#holdups">And {} more.</a>)", std::ssize(holdups) - 1);
  return lines += html(R"(<p id="slowest">Slowest: {}, for which the others waited {}.{}</p>)",
                       world->link(worst.rank), rough_time(worst.lost),
                       holdups.size() > 1 ? more : Markup());
}

Markup facts(const Timeline& timeline) {
  Markup list;
  const auto add = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) list += html("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  };
  add("Exit status", std::to_string(timeline.outcome.status));
  add("Time", rough_time(timeline.now()));
  if (!timeline.attempts.empty()) {
    const AttemptRecord& last = timeline.attempts.back();
    add("Size", fmt::format("{} on {}", count_of(std::ssize(last.ranks), "rank"),
                            count_of(std::ssize(last.hosts), "host")));
  }
  const time_t began = std::chrono::system_clock::to_time_t(timeline.date);
  tm parts{};
  char date[64];
  add("Started", {date, strftime(date, sizeof date, "%F %T %Z", localtime_r(&began, &parts))});
  add("Job", timeline.job_id);
  add("Scheduler's job", timeline.scheduler_job);
  return list;
}

std::string command_in_words(const Options& options) {
  constexpr size_t longest = 2000;
  std::vector<std::string> programs;
  programs.reserve(options.programs.size());
  for (const ProgramOptions& program : options.programs)
    programs.push_back(join(program.argv, " "));
  const std::string command = join(programs, " : ");
  return command.size() > longest ? command.substr(0, longest) + "..." : command;
}

Markup holdup_table(ShownWorlds worlds) {
  if (std::ranges::none_of(worlds, &ShownWorld::has_calls)) {
    return html(
        "<p>xrun saw no calls to MPI, PyTorch, Horovod or libxrun, so it cannot tell waiting from "
        "running.</p>");
  }
  const std::vector<WorldHoldup> holdups = all_holdups(worlds);
  if (holdups.empty()) return html("<p>No rank kept the others waiting for long.</p>");
  const bool has_restarts = &worlds.front().attempt != &worlds.back().attempt;
  Markup rows;
  for (size_t i = 0; i < std::min(holdups.size(), most_holdups_listed); ++i) {
    const auto& [world, holdup] = holdups[i];
    const Duration launched = world->record.launched;
    rows += html("<tr><td>{}</td><td>{}</td><td>{}%{}</td><td>{} to {}</td></tr>\n",
                 world->link(holdup.rank), rough_time(holdup.lost), holdups[i].percent(),
                 has_restarts ? fmt::format(" of attempt {}", world->attempt.number) : "",
                 rough_time(launched + holdup.from),
                 rough_time(std::min(launched + holdup.to, world->ended)));
  }
  Markup table = html(
      "<table><thead><tr><th>Waited for</th><th>How long</th><th>Share of the time</th>"
      "<th>Worst stretch</th></tr></thead>\n<tbody>{}</tbody></table>",
      rows);
  if (holdups.size() <= most_holdups_listed) return table;
  return table += html("<p>And {} more.</p>", std::ssize(holdups) - most_holdups_listed);
}

template <size_t N>
Markup section(std::string_view id, const char (&title)[N], const Markup& body) {
  if (body.empty()) return {};
  return html("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", id, title, body);
}

// The culprit's world first.
Markup for_worlds(ShownWorlds worlds, const std::function<Markup(const ShownWorld&)>& part_of) {
  const ShownWorld* const blamed = world_of_culprit(worlds);
  Markup all = blamed != nullptr ? part_of(*blamed) : Markup();
  size_t count = 0;
  for (const ShownWorld& world : worlds) {
    const Markup part = &world == blamed ? Markup() : part_of(world);
    if (!part.empty() && ++count <= most_worlds_quoted) all += part;
  }
  if (count <= most_worlds_quoted) return all;
  return all += html("<p>Not shown: {}.</p>", count_of(count - most_worlds_quoted, "later spawn"));
}

Markup last_look(const ShownWorld& world) {
  if (world.history.last_look.empty()) return {};
  return html("{}<pre class=\"table\">{}</pre>",
              world.spawn == 0 ? Markup() : html("<h3>Spawn {}</h3>", world.spawn),
              join(world.history.last_look, "\n"));
}

// The latest first.
Markup earlier_attempts(ShownWorlds worlds) {
  Markup all;
  for (size_t count = 1;; ++count) {
    worlds = worlds.first(worlds.size() - of_last_attempt(worlds).size());
    if (worlds.empty()) return all;
    const ShownWorlds own = of_last_attempt(worlds);
    const AttemptRecord& attempt = own.front().attempt;
    if (count > most_attempts_listed)
      return all += html("<p>Not shown: attempts 0 to {}.</p>", attempt.number);
    all += html("<h3>Attempt {} <small>{} on {}, from {} to {}, status {}</small></h3><p>{}</p>\n",
                attempt.number, count_of(std::ssize(attempt.ranks), "rank"),
                count_of(std::ssize(attempt.hosts), "host"), rough_time(attempt.launched),
                rough_time(attempt.ended), attempt.outcome.status, attempt.outcome.reason);
    const ShownWorld* const blamed = world_of_culprit(own);
    if (blamed == nullptr) continue;
    all += last_output(*blamed);
    all += last_stacks(*blamed);
  }
}

Markup messages(const History& history) {
  std::string text;
  if (history.messages_dropped() > 0)
    text = fmt::format("({} before these)\n", count_of(history.messages_dropped(), "line"));
  for (const auto& [when, message] : history.messages())
    text += fmt::format("{:>11}  {}\n", rough_time(when), message);
  return text.empty() ? Markup() : html("<pre class=\"table\">{}</pre>", text);
}

Markup details(const Timeline& timeline, const History& history, ShownWorlds worlds) {
  const ShownWorlds last = of_last_attempt(worlds);
  Markup output = for_worlds(last, last_output);
  if (output.empty() && !worlds.empty()) output = html("<p>No rank wrote anything.</p>");
  Markup all = section("output", "Last output", output);
  // Those of a job that went well are from some look at it on the way.
  if (timeline.outcome.status != 0) {
    all += section("stacks", "Stacks", for_worlds(last, last_stacks));
    all += section("ranks", "The ranks before they were stopped", for_worlds(last, last_look));
  }
  all += section("attempts", "Earlier attempts", earlier_attempts(worlds));
  return all += section("messages", "What xrun said", messages(history));
}

}  // namespace

std::string report_as_html(const Timeline& timeline, const History& history, const Options& options,
                           bool is_requeued) {
  const std::vector<ShownWorld> worlds = shown_worlds(timeline, history);
  const bool has_culprit = world_of_culprit(of_last_attempt(worlds)) != nullptr;
  const bool has_calls = std::ranges::any_of(worlds, &ShownWorld::has_calls);
  return fill_in(page_files::html,
                 {{"nonce", {random_hex(32)}},
                  {"style", {page_files::css}},
                  {"script", {page_files::js}},
                  {"version", {XRUN_VERSION}},
                  {"mood", {timeline.outcome.status == 0 || is_requeued ? "good" : "bad"}},
                  {"outcome", html("{}", outcome_in_words(timeline, is_requeued, has_culprit))},
                  {"verdict", verdict(timeline, worlds)},
                  {"command", html("{}", command_in_words(options))},
                  {"facts", facts(timeline)},
                  {"unless_ranks_ran", {worlds.empty() ? "hidden" : ""}},
                  {"unless_calls_were_seen", {has_calls ? "" : "hidden"}},
                  {"holdups", holdup_table(worlds)},
                  {"details", details(timeline, history, worlds)},
                  {"data", chart_data(worlds, timeline.now())}});
}

}  // namespace xrun
