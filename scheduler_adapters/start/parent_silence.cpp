#include "scheduler_adapters/start/parent_silence.hpp"

namespace xrun {

std::string parent_silence_line(int node, bool is_silent) {
  return "xrun-agent: node " + std::to_string(node) +
         (is_silent ? " cannot reach its parent" : " reaches its parent again");
}

bool tells_of_silent_parent(const std::string& last_words, int node) {
  const size_t silent = last_words.rfind(parent_silence_line(node, true));
  return silent != std::string::npos &&
         last_words.find(parent_silence_line(node, false), silent) == std::string::npos;
}

}  // namespace xrun
