// Reads flags: xrun's own with CLI11, and other launchers' with their tables.
#pragma once

#include <memory>
#include <span>

#include "launcher/cli/foreign/translation.hpp"

namespace CLI {
class App;
}

namespace xrun {

class FlagParser final : public Translation {
 public:
  using Words = std::span<const std::string>;

  explicit FlagParser(Words command_line);
  ~FlagParser() override;

  // Acts on the flags at the start of `words`, a part of the command line. Returns the rest.
  Words parse(Words words) { return parse_with(*app_, words); }

  // From now on, parse() is given parts of these words, such as a file's line.
  void turn_to(Words words);

  const std::vector<OwnOption>& table() const { return table_; }
  // Whether ranks have been counted with mpirun's -c.
  bool counts_with_c() const { return counts_with_c_; }

  const std::string& flag() const override { return flag_; }
  std::string value_or_empty() override;
  void as_own(const std::string& name, const std::optional<std::string>& text) override;
  void read_flags(const std::vector<std::string>& words) override;

 private:
  // One of xrun's own options, or its --no-NAME.
  struct OwnFlag {
    const OwnOption& option;
    bool is_negated;

    bool takes_value() const { return !is_negated && !option.label.empty(); }
    std::string long_name() const;
  };

  std::optional<OwnFlag> find_own_flag(std::string_view name) const;
  std::string flag_in(const std::string& word) const;
  std::unique_ptr<CLI::App> make_app(Words words);
  Words parse_with(CLI::App& app, Words words);
  bool advance_to_own_flag();
  bool names_hydras_launcher() const;
  bool skip_if_repeated(const ForeignFlag& foreign);
  std::string take_word();
  std::string long_form(OwnFlag own);
  void refuse_attached_value() const;
  void refuse_after_colon() const;
  [[noreturn]] void refuse_unknown(const std::string& word) const;

  std::vector<OwnOption> table_;
  std::unique_ptr<CLI::App> app_;
  std::vector<std::string> unread_;  // backwards: CLI11 and the tables both take from its end
  std::string flag_;
  std::optional<std::string> attached_value_;
  std::vector<std::vector<std::string>> jobs_flags_;  // with their values
  bool counts_with_c_ = false;
  int depth_ = 0;
};

}  // namespace xrun
