// torchrun's flags are collected as text, since a PET_* variable may stand in for any of them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/os/environment.hpp"

namespace xrun {

class Translation;
struct ForeignFlag;
struct Options;

struct TorchrunFlags {
  struct Value {
    std::string who;  // the flag as it was typed, or the variable
    std::string text;
  };

  // By the flag's name, without its dashes. Null if it was not given, or is empty.
  const Value* find(std::string_view key) const;
  bool has(std::string_view key) const { return find(key) != nullptr; }

  std::map<std::string, Value, std::less<>> values;
  bool say_where_ranks_run = false;
  bool are_deepspeeds = false;
};

// A row of a table, for a flag that gives a value to `key`.
enum class Concern { placement, other };
ForeignFlag torchrun_value(const std::string& key, Concern concern, std::string names,
                           std::string label, std::string meaning);

// For when all flags have been read. It adds the variables, and turns all into options.
void settle_torchrun_flags(Translation& translation, const Environment& environment);

// Its parts.
void settle_torchrun_layout(Translation& translation, const Environment& environment);
void settle_torchrun_logs(const TorchrunFlags& flags, Options& options,
                          const Environment& environment);
void put_python_in_front(const TorchrunFlags& flags, Options& options,
                         const Environment& environment);

// -np, -N, -H or --hostfile.
bool places_ranks_itself(const Options& options);

}  // namespace xrun
