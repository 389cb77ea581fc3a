// --hostfile: on each line an entry, then any "keyword=value" settings of Open MPI and Hydra.
#include <algorithm>
#include <array>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/plain_text.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/allocation.hpp"
#include "scheduler_adapters/hosts/host_entry.hpp"
#include "scheduler_adapters/hosts/line_reader.hpp"
#include "scheduler_adapters/hosts/names.hpp"

namespace xrun {
namespace {

enum class Keyword { slots, max_slots, user, port, ignored };

struct Spelling {
  std::string_view text;  // in lower case, with '_' for '-'
  Keyword keyword;
};

constexpr std::array spellings = std::to_array<Spelling>({
    {"slots", Keyword::slots},
    {"count", Keyword::slots},
    {"cpu", Keyword::slots},
    {"max_slots", Keyword::max_slots},
    {"slots_max", Keyword::max_slots},
    {"max_count", Keyword::max_slots},
    {"count_max", Keyword::max_slots},
    {"max_cpu", Keyword::max_slots},
    {"cpu_max", Keyword::max_slots},
    {"user", Keyword::user},
    {"username", Keyword::user},
    {"user_name", Keyword::user},
    {"port", Keyword::port},
    // Binding and interfaces are found on each node, or set by options for the whole job.
    {"binding", Keyword::ignored},
    {"ifhn", Keyword::ignored},
});

struct Setting {
  Keyword keyword;
  std::string_view value;
};

Keyword parse_keyword(std::string_view word) {
  std::string text = to_lower(word);
  std::replace(text.begin(), text.end(), '-', '_');
  for (const Spelling& spelling : spellings) {
    if (spelling.text == text) return spelling.keyword;
  }
  refuse_input("unknown keyword {}; the usual one is 'slots'", quote(word));
}

// Takes a word, and the space after it, off the front of `rest`.
std::string_view take_word(std::string_view& rest, std::string_view stops = " \t") {
  const std::string_view word = rest.substr(0, rest.find_first_of(stops));
  rest = trim(rest.substr(word.size()));
  return word;
}

Setting take_setting(std::string_view& rest) {
  const std::string_view word = take_word(rest, " \t=");
  if (!rest.starts_with('=')) {
    refuse_input("unexpected {}; write one host on a line, as 'host slots=4' or 'host:4'",
                 quote(word));
  }
  // Intel writes "binding=map=0,3".
  const bool may_nest = to_lower(word) == "binding" && !trim(rest.substr(1, 1)).empty();
  rest = trim(rest.substr(1));
  const Setting setting{parse_keyword(word), take_word(rest)};
  // With spaces allowed round '=', "ifhn= slots=4" would otherwise swallow the count.
  const bool is_next_setting = !may_nest && setting.value.find('=') != std::string_view::npos;
  if (setting.value.empty() || is_next_setting) {
    refuse_input("{} needs a value, without a second '='", quote(word));
  }
  return setting;
}

void set_count(std::optional<int>& count, std::string_view text) {
  const int value = parse_slot_count(text);
  if (count && *count != value) refuse_input("two counts, {} and {}", *count, value);
  count = value;
}

void set_user(std::string_view& user, std::string_view name) {
  check_user_name(name);
  if (!user.empty() && user != name) refuse_input("two users, {} and {}", quote(user), quote(name));
  user = name;
}

void set_port(int& port, std::string_view text) {
  const std::optional<int> value = parse_int(text, 1, 65535);
  if (!value) refuse_input("port {} is not a number from 1 to 65535", quote(text));
  if (port != 0 && port != *value) refuse_input("two ports, {} and {}", port, *value);
  port = *value;
}

HostEntry parse_hostfile_line(std::string_view rest) {
  HostEntry entry = parse_host_entry(take_word(rest));
  std::optional<int> max_slots;
  while (!rest.empty()) {
    const Setting setting = take_setting(rest);
    switch (setting.keyword) {
      case Keyword::slots: set_count(entry.slots, setting.value); break;
      case Keyword::max_slots: set_count(max_slots, setting.value); break;
      case Keyword::user: set_user(entry.user, setting.value); break;
      case Keyword::port: set_port(entry.port, setting.value); break;
      case Keyword::ignored: break;
    }
  }
  // As in Open MPI, a maximum of 0 means none, and any other stands in for a missing count.
  if (const int most = max_slots.value_or(0); most > 0) {
    const int slots = entry.slots.value_or(most);
    if (slots > most) refuse_input("{} slots are more than the maximum of {}", slots, most);
    entry.slots = slots;
  }
  return entry;
}

void add_hostfile_line(std::string_view line, HostTally& tally) {
  add_host_entry(parse_hostfile_line(line), tally);
}

}  // namespace

Allocation read_hostfile(const std::string& path) {
  return {read_host_lines("hostfile", path, add_hostfile_line), "hostfile " + quote(path)};
}

std::vector<Host> parse_host_lines(std::string_view bytes, std::string_view origin) {
  HostTally tally;
  take_lines(decode_text(bytes, origin), origin,
             [&](std::string_view line) { add_hostfile_line(line, tally); });
  return tally.has_slots() ? std::move(tally).finish(origin) : std::vector<Host>();
}

HostSequence read_host_sequence(const std::string& path) {
  std::vector<std::string> names;
  const auto add_line = [&](std::string_view line, HostTally& tally) {
    HostEntry entry = parse_hostfile_line(line);
    if (entry.hosts.find('[') != std::string_view::npos)
      refuse_input("name one host for each rank");
    if (std::ssize(names) == max_ranks)
      refuse_input("more than {} ranks, which is the limit", max_ranks);
    entry.slots = 1;
    add_host_entry(entry, tally);
    names.emplace_back(entry.hosts);
  };
  Allocation allocation{read_host_lines("hostfile", path, add_line), "hostfile " + quote(path)};
  return {std::move(allocation), std::move(names)};
}

}  // namespace xrun
