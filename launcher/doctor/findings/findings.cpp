#include "launcher/doctor/findings/findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "common/text/text.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun::doctor {
namespace {

// The rest of PIPE_BUF is ample for the numbers.
constexpr size_t most_text_bytes = 3850;

// A line holds a finding's wire bytes. Each control byte becomes this and a printable one.
constexpr char escape = '\x01';
constexpr char escape_offset = '@';

bool is_control(unsigned char byte) { return byte < ' '; }

void fit(std::string& text, size_t& room) {
  std::ranges::replace_if(text, is_control, ' ');
  text.resize(std::min(text.size(), room));
  room -= text.size();
}

void fit(std::optional<std::string>& text, size_t& room) {
  if (text) fit(*text, room);
}

void fit(auto& /*number*/, size_t& /*room*/) {}

template <typename T>
std::string fitted_bytes(T& finding) {
  if constexpr (!std::is_empty_v<T>) {
    size_t room = most_text_bytes;
    std::apply([&](auto&... field) { (fit(field, room), ...); }, T::fields(finding));
  }
  return to_bytes(finding);
}

template <size_t Index = 0>
Finding decode_finding(size_t index, std::string_view bytes) {
  if constexpr (Index + 1 < std::variant_size_v<Finding>) {
    if (index != Index) return decode_finding<Index + 1>(index, bytes);
  }
  return from_bytes<std::variant_alternative_t<Index, Finding>>(bytes);
}

}  // namespace

std::string name_of(Probe probe) {
  switch (probe) {
    case Probe::system: return "system";
    case Probe::gpus: return "GPUs";
    case Probe::nvml: return "NVML";
    case Probe::cuda_driver: return "CUDA driver";
    case Probe::cuda_runtime: return "CUDA runtime";
    case Probe::nccl: return "NCCL";
    case Probe::pmix: return "PMIx";
    case Probe::ucx: return "UCX";
    case Probe::program: break;
  }
  return "program";
}

std::string HostAddress::describe_network() const {
  const std::string speed = megabits > 0 ? fmt::format(", {} Gb/s", megabits / 1e3) : "";
  return fmt::format("{} in {}/{}{}", interface, address.network(prefix).text(), prefix, speed);
}

std::string to_line(int node, Finding finding) {
  std::string line = fmt::format("{}\t{}\t{}\t", findings_format, node, finding.index());
  for (const char byte : std::visit([](auto& one) { return fitted_bytes(one); }, finding)) {
    if (is_control(byte)) line += escape;
    line += is_control(byte) ? static_cast<char>(byte + escape_offset) : byte;
  }
  return line + '\n';
}

std::optional<FindingLine> from_line(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, '\t');
  if (fields.size() != 4 || fields[0] != findings_format) return std::nullopt;
  const std::optional<int> node = parse_int(fields[1], 0, INT_MAX);
  const std::optional<int> index = parse_int(fields[2], 0, std::variant_size_v<Finding> - 1);
  if (!node || !index) return std::nullopt;
  std::string bytes;
  bool is_escaped = false;
  for (const char byte : fields[3]) {
    if (byte != escape) bytes += is_escaped ? static_cast<char>(byte - escape_offset) : byte;
    is_escaped = byte == escape;
  }
  try {
    return FindingLine{*node, decode_finding(*index, bytes)};
  } catch (const ProtocolError&) {
    return std::nullopt;
  }
}

std::string subject_for(const std::string& name) {
  constexpr size_t longest = 350;
  std::string subject =
      name.size() > longest ? "..." + name.substr(name.size() - longest + 3) : name;
  std::ranges::replace_if(subject, is_control, ' ');
  return subject;
}

}  // namespace xrun::doctor
