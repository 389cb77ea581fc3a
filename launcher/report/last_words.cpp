#include "launcher/report/last_words.hpp"

#include <algorithm>

#include "common/text/last_lines.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr size_t most_lines = 40;
// Beyond this many texts, those that differ only in their numbers count as equal.
constexpr size_t most_texts = 16;
constexpr size_t most_texts_open = 3;

using Texts = std::map<int, std::string>;  // by rank
using RankGroup = std::vector<int>;

std::vector<RankGroup> groups_of(const Texts& texts, std::optional<int> culprit, bool is_exact) {
  std::map<std::string, RankGroup> by_text;
  for (const auto& [rank, text] : texts)  // no text is empty
    by_text[is_exact ? text : rank == culprit ? "" : masked(text, true)].push_back(rank);
  std::vector<RankGroup> groups;
  groups.reserve(by_text.size());
  for (auto& [text, group] : by_text) groups.push_back(std::move(group));
  std::ranges::sort(groups, {}, [&](const RankGroup& group) {
    return std::tuple(!std::ranges::binary_search(group, culprit.value_or(-1)), group.size(),
                      group.front());
  });
  return groups;
}

Markup show_groups(const ShownWorld& world, const Texts& texts,
                   const std::function<std::string(int rank)>& note_on) {
  const std::optional<int> culprit = world.history.culprit;
  std::vector<RankGroup> groups = groups_of(texts, culprit, true);
  if (groups.size() > most_texts) groups = groups_of(texts, culprit, false);
  Markup shown;
  size_t ranks_left_out = 0;
  for (size_t place = 0; place < groups.size(); ++place) {
    const RankGroup& group = groups[place];
    // The commonest is what the others are to be compared with.
    if (place + 1 >= most_texts && place + 1 < groups.size()) {
      ranks_left_out += group.size();
      continue;
    }
    const bool has_culprit = std::ranges::binary_search(group, culprit.value_or(-1));
    const int speaker = has_culprit ? *culprit : group.front();
    const std::string& text = texts.at(speaker);
    Markup label = group.size() == 1 ? world.link(speaker) : html("{}", world.name(group));
    if (has_culprit) {
      label += html(R"( <b class="tag">{}</b>)",
                    group.size() == 1 ? "culprit" : fmt::format("culprit: {}", speaker));
    }
    if (std::ranges::any_of(group, [&](int rank) { return texts.at(rank) != text; }))
      label += html(" <small>equal but for numbers; this is rank {}'s</small>", speaker);
    if (const std::string note = note_on(speaker); !note.empty())
      label += html(" <small>{}</small>", note);
    shown += html("<details{}><summary>{}</summary><pre>\n{}</pre></details>\n",
                  place < most_texts_open ? " open" : "", label, text);
  }
  if (ranks_left_out > 0)
    shown += html("<p>Not shown: {} with other texts.</p>\n", count_of(ranks_left_out, "rank"));
  return shown;
}

}  // namespace

std::string shown_tail(std::string_view output) {
  const bool is_cut = output.size() >= RankActivity::most_output;
  if (const size_t first_end = output.find('\n'); is_cut && first_end < output.size() / 2)
    output.remove_prefix(first_end + 1);
  return join(last_lines(output, most_lines, output.size()), "\n");
}

Markup last_output(const ShownWorld& world) {
  Texts texts;
  for (const auto& [rank, output] : world.history.output) {
    if (std::string text = shown_tail(output); !text.empty()) texts[rank] = std::move(text);
  }
  const std::optional<int> culprit = world.history.culprit;
  Markup shown;
  if (culprit && !texts.empty() && !texts.contains(*culprit))
    shown = html("<p>The culprit, {}, wrote nothing.</p>\n", world.link(*culprit));
  return shown += show_groups(world, texts, [](int) { return ""; });
}

Markup last_stacks(const ShownWorld& world) {
  Texts texts;
  for (const auto& [rank, stack] : world.history.stacks)
    texts[rank] = stack.frames.empty() ? "no stack: " + stack.why_none : join(stack.frames, "\n");
  const std::optional<int> culprit = world.history.culprit;
  Markup shown;
  if (culprit && !texts.empty() && !texts.contains(*culprit)) {
    const std::optional<Duration> ended = world.record.ranks[*culprit].ended;
    const bool was_gone = ended && *ended <= world.history.stacks.begin()->second.taken;
    shown = html("<p>The culprit, {}, {}.</p>\n", world.link(*culprit),
                 was_gone ? "had already ended" : "gave no stack");
  }
  return shown += show_groups(world, texts, [&](int rank) {
           return "taken at " + rough_time(world.history.stacks.at(rank).taken);
         });
}

}  // namespace xrun
