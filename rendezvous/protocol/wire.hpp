// How values become bytes. A struct lists its members, in wire order, in a static fields().
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "common/text/duration.hpp"
#include "rendezvous/protocol/frame.hpp"

namespace xrun {

class WireWriter {
 public:
  explicit WireWriter(std::string& bytes) : bytes_(bytes) {}

  template <typename T>
  void write(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      for (size_t i = 0; i < sizeof(T); ++i) {
        bytes_ += static_cast<char>(static_cast<uint64_t>(value) >> (8 * i));
      }
    } else if constexpr (!std::is_empty_v<T>) {
      std::apply([this](const auto&... field) { (this->write(field), ...); }, T::fields(value));
    }
  }

  void write(const Duration& duration) { write(static_cast<int64_t>(duration.count())); }

  void write(const std::string& text) {
    write(static_cast<uint32_t>(text.size()));
    bytes_ += text;
  }

  template <size_t N>
  void write(const std::array<uint8_t, N>& raw) {
    bytes_.append(raw.begin(), raw.end());
  }

  template <typename T>
  void write(const std::optional<T>& maybe) {
    write(maybe.has_value());
    if (maybe) write(*maybe);
  }

  template <typename T>
  void write(const std::vector<T>& list) {
    write(static_cast<uint32_t>(list.size()));
    for (const T& item : list) write(item);
  }

  template <typename Less>
  void write(const std::map<std::string, std::string, Less>& table) {
    write(static_cast<uint32_t>(table.size()));
    for (const auto& [key, value] : table) {
      write(key);
      write(value);
    }
  }

 private:
  std::string& bytes_;
};

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : bytes_(bytes) {}

  bool at_end() const { return bytes_.empty(); }

  template <typename T>
  void read(T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      uint64_t bits = 0;
      const std::string_view raw = take(sizeof(T));
      for (size_t i = 0; i < sizeof(T); ++i) {
        bits |= uint64_t{static_cast<uint8_t>(raw[i])} << (8 * i);
      }
      value = static_cast<T>(bits);
    } else if constexpr (!std::is_empty_v<T>) {
      std::apply([this](auto&... field) { (this->read(field), ...); }, T::fields(value));
    }
  }

  void read(Duration& duration) { duration = Duration(next<int64_t>()); }

  void read(std::string& text) { text = take(next<uint32_t>()); }

  template <size_t N>
  void read(std::array<uint8_t, N>& raw) {
    take(N).copy(reinterpret_cast<char*>(raw.data()), N);
  }

  template <typename T>
  void read(std::optional<T>& maybe) {
    if (next<bool>()) read(maybe.emplace());
  }

  // Counts are never trusted for an allocation: items are added as their bytes turn up.
  template <typename T>
  void read(std::vector<T>& list) {
    for (auto count = next<uint32_t>(); count > 0; --count) read(list.emplace_back());
  }

  template <typename Less>
  void read(std::map<std::string, std::string, Less>& table) {
    for (auto count = next<uint32_t>(); count > 0; --count) read(table[next<std::string>()]);
  }

 private:
  template <typename T>
  T next() {
    T value{};
    read(value);
    return value;
  }

  std::string_view take(size_t count) {
    if (count > bytes_.size()) throw ProtocolError("a message is cut short");
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }

  std::string_view bytes_;
};

template <typename T>
std::string to_bytes(const T& value) {
  std::string bytes;
  WireWriter(bytes).write(value);
  return bytes;
}

template <typename T>
T from_bytes(std::string_view bytes) {
  T value{};
  WireReader reader(bytes);
  reader.read(value);
  if (!reader.at_end()) throw ProtocolError("a message has bytes left over");
  return value;
}

template <typename Message>
Frame encode(const Message& message, uint32_t request = 0) {
  return {Message::type, request, to_bytes(message)};
}

template <typename Message>
Message decode(const Frame& frame) {
  if (frame.type != Message::type) reject_unexpected(frame);
  return from_bytes<Message>(frame.body);
}

// A message without a body.
template <MessageType Type>
struct EmptyMessage {
  static constexpr MessageType type = Type;
};

}  // namespace xrun
