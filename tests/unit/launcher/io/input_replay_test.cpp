#include "launcher/io/input_replay.hpp"

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("another attempt reads stdin again only if it was kept") {
  const bool keeps = GENERATE(false, true);
  std::deque<std::string> unread = {"one ", "two ", "three "};
  std::string delivered;
  const auto read = [&](const InputReplay::OnBytes& on_bytes) {
    std::string piece = std::move(unread.front());
    unread.pop_front();
    on_bytes(std::move(piece));
  };
  InputReplay replay(keeps, read, [&](const std::string& bytes) { delivered += bytes; });
  replay.want();
  replay.want();
  CHECK(std::exchange(delivered, {}) == "one two ");
  replay.rewind();
  while (!unread.empty()) replay.want();
  CHECK(delivered == (keeps ? "one two three " : "three "));
}
