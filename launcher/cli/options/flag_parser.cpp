#include "launcher/cli/options/flag_parser.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "common/error.hpp"

namespace xrun {

// CLI11 learns of this option alone, since registering them all takes a millisecond.
void parse_flag(const OwnOption& option, std::string_view who,
                const std::optional<std::string>& value) {
  const std::string name = fmt::format("{}{}", option.key().size() == 1 ? "-" : "--", option.key());
  CLI::App app;
  app.set_help_flag();
  std::vector<std::string> backwards = {name};
  if (value) {
    app.add_option(name, [&](const CLI::results_t& values) {
      option.set(who, values.back());
      return true;
    });
    backwards.insert(backwards.begin(), *value);
  } else {
    app.add_flag_callback(name, [&] { option.set(who, ""); });
  }
  try {
    app.parse(backwards);
  } catch (const CLI::ParseError& error) {
    refuse_input("{}", error.what());
  }
}

}  // namespace xrun
