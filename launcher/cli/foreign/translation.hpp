// Other launchers' flags, as tables that put them in xrun's terms.
#pragma once

#include <functional>
#include <span>

#include "launcher/cli/foreign/mpirun_flags.hpp"
#include "launcher/cli/foreign/torchrun_flags.hpp"
#include "launcher/cli/options/flag_names.hpp"
#include "launcher/cli/options/flag_values.hpp"
#include "launcher/cli/options/own_options.hpp"

namespace xrun {

// What a flag's entry can do while the command line is being read.
class Translation : public Choices {
 public:
  virtual ~Translation() = default;

  // As it was typed.
  virtual const std::string& flag() const = 0;
  // Takes its next value off the command line.
  virtual std::string value_or_empty() = 0;
  std::string value();

  // Acts as one of xrun's own options.
  virtual void as_own(const std::string& name, const std::optional<std::string>& value) = 0;
  // Reads more flags, such as those inside --mpi-args.
  virtual void read_flags(const std::vector<std::string>& words) = 0;
  // For the whole job, or after a ':' for that program.
  void set_variable(const std::string& name, const std::string& text);

  // These are settled when all flags have been read.
  MpirunFlags mpirun;
  std::optional<std::string> horovod_controller;
  std::optional<std::string> horovod_config_file;
  TorchrunFlags torchrun;
};

struct ForeignFlag {
  enum class Scope { job, program };

  std::string names;  // in their usual spelling, with spaces between; one dash or two are taken
  std::string values;
  std::string meaning;
  std::function<void(Translation&)> apply;
  Scope scope = Scope::job;
};

// Entries for a flag that is one of xrun's own by another name, and for one that asks for what
// xrun does anyway.
ForeignFlag same_as(const std::string& own, std::string names, std::string values = "");
ForeignFlag always_so(std::string names, const std::string& what);

std::vector<ForeignFlag> mpirun_flags();
std::vector<ForeignFlag> horovodrun_flags();
void settle_horovod_flags(Translation& translation);
std::vector<ForeignFlag> torchrun_flags();
std::vector<ForeignFlag> deepspeed_flags();
std::vector<ForeignFlag> accelerate_flags();

struct FlagFamily {
  std::string_view title;
  std::vector<ForeignFlag> flags;
};
const std::vector<FlagFamily>& foreign_families();

// Null if there is none.
const ForeignFlag* find_foreign_flag(std::string_view name);
// What to do instead of a flag that the originals have and xrun lacks.
std::optional<std::string_view> alternative_to(std::string_view name);

}  // namespace xrun
