// Libraries that are opened at run time, so that nothing needs them in order to load.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace xrun {

// Never closed: CUDA, NCCL and PMIx leave threads and exit handlers behind.
class SharedLibrary {
 public:
  // Throws an Error with the loader's reason.
  static SharedLibrary open(const std::string& name);
  // For one that most hosts lack. A process's first exception is slow.
  static std::optional<SharedLibrary> open_if_possible(const std::string& name);
  static std::optional<SharedLibrary> open_if_loaded(const std::string& name);
  // The first object in this process that offers `symbol`, whatever its name or scope.
  static std::optional<SharedLibrary> find_loaded(const char* symbol);

  // Leaves null if it is missing.
  template <typename Function>
  bool find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(address_of(symbol));
    return function != nullptr;
  }

  // Fills a table that lists its functions in a static each_symbol(). Returns a missing name, if
  // any.
  template <typename Table>
  const char* fill(Table& table) const {
    const char* missing = nullptr;
    Table::each_symbol(table, [&](const char* symbol, auto*& function) {
      if (!find(symbol, function)) missing = symbol;
    });
    return missing;
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* address_of(const char* symbol) const;

  void* handle_;
};

// Their paths. The program's own is empty.
std::vector<std::string> loaded_libraries();

// Grows whenever the process loads a library. It takes nanoseconds.
uint64_t libraries_loaded_so_far();

// The file that holds a function, for messages.
std::string file_holding(const void* address);

}  // namespace xrun
