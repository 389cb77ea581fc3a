// What the fuzz targets share. Each takes any bytes, and aborts if a rule does not hold.
#pragma once

#include <cstdlib>
#include <string_view>
#include <vector>

namespace xrun::fuzz {

inline void require(bool holds) {
  if (!holds) std::abort();
}

void command_line(std::string_view bytes);
void ssh_files(std::string_view bytes);
void container_script(std::string_view bytes);
void scheduler_answer(std::string_view bytes);
void status_relay(std::string_view bytes);
void screen(std::string_view bytes);

}  // namespace xrun::fuzz
