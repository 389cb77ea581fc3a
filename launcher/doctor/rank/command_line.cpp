#include "launcher/doctor/rank/command_line.hpp"

#include <algorithm>
#include <utility>

#include "common/text/text.hpp"

namespace xrun::doctor {

const Syntax* syntax_of(std::string_view path) {
  using enum Syntax::Kind;
  static constexpr Syntax table[] = {
      {env, "env", "-i -v --ignore-environment", "-u -C --unset --chdir"},
      {wrapper, "nohup setsid", "-c -f -w --ctty --fork --wait"},
      {wrapper, "nice", "", "-n --adjustment", "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9"},
      {wrapper, "stdbuf", "", "-i -o -e --input --output --error"},
      {wrapper, "time", "-a -p -q -v --append --portability --quiet --verbose",
       "-f -o --format --output"},
      {wrapper, "timeout", "-v --foreground --preserve-status --verbose",
       "-k -s --kill-after --signal", "", 1},
      {wrapper, "taskset", "-a -c --all-tasks --cpu-list", "", "", 1},
      {wrapper, "numactl", "-a -l --all --localalloc",
       "-C -N -i -m -p --cpunodebind --interleave --membind --physcpubind --preferred"},
      {python, "python pypy", "-B -E -I -O -P -R -S -b -d -i -q -s -u -v -x",
       "-W -X -c -m --check-hash-based-pycs"},
      {shell, "sh bash dash ksh zsh",
       "-a -e -f -l -n -u -v -x --login --noprofile --norc --posix --verbose", "-o -O"},
      {interpreter, "csh tcsh", "-e -f -n -v -x"},
      {interpreter, "perl", "-T -W -X -a -c -l -n -p -s -t -w", "-I", "-M -m -i"},
      {interpreter, "ruby", "-a -d -l -n -p -w", "-I -r", "-W"},
      {node, "node nodejs", "--enable-source-maps --expose-gc --no-warnings --trace-warnings",
       "-r --import --max-old-space-size --require"},
      {interpreter, "julia", "-i -q --quiet",
       "-J -p -t --check-bounds --heap-size-hint --procs --startup-file --sysimage --threads",
       "-O -g --optimize --project"},
      {interpreter, "Rscript",
       "--no-environ --no-init-file --no-restore --no-save --vanilla --verbose"},
      {interpreter, "lua luajit", "-E -W -i", "-l"}};
  // Without a version, as in python3.13t.
  std::string_view name = path.substr(path.rfind('/') + 1);
  const size_t version = std::min(name.find_first_of("0123456789"), name.size());
  if (name.find_first_not_of("0123456789.dmt", version) != std::string_view::npos) return nullptr;
  name = name.substr(0, version);
  for (const Syntax& syntax : table) {
    if (std::ranges::count(split_words(syntax.names), name) > 0) return &syntax;
  }
  return nullptr;
}

std::optional<CommandLine> parse_command_line(const Syntax& syntax,
                                              std::span<const std::string> words) {
  const auto lists = [](std::string_view names, std::string_view name) {
    return std::ranges::count(split_words(names), name) > 0;
  };
  const auto take_word = [&] { return std::exchange(words, words.subspan(1)).front(); };
  CommandLine line;
  std::string letters;  // what is left of a word such as -uB
  while (!letters.empty() || (!words.empty() && words.front().starts_with('-'))) {
    std::string name;
    std::optional<std::string> attached;
    if (letters.empty() && words.front().starts_with("--")) {
      const std::string word = take_word();
      if (word == "--") break;
      name = word.substr(0, word.find('='));
      if (name.size() < word.size()) attached = word.substr(name.size() + 1);
    } else {
      if (letters.empty()) letters = take_word().substr(1);
      name = "-" + letters.substr(0, 1);
      letters.erase(0, 1);
      if (!letters.empty() && !lists(syntax.switches, name)) attached = std::exchange(letters, "");
    }
    if (lists(syntax.with_value, name)) {
      if (!attached && words.empty()) return std::nullopt;
      if (!attached) attached = take_word();
    } else if (!lists(syntax.switches, name) && !lists(syntax.with_attached_value, name)) {
      return std::nullopt;
    }
    line.options.push_back({name, attached});
    if (syntax.kind == Syntax::Kind::python && (name == "-m" || name == "-c")) break;
  }
  line.operands = words.subspan(std::min(syntax.own_operands, words.size()));
  return line;
}

}  // namespace xrun::doctor
