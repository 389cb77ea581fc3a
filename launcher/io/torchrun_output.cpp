#include "launcher/io/torchrun_output.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string_view log_name(Stream stream) {
  return stream == Stream::out ? "stdout.log" : "stderr.log";
}

}  // namespace

TorchrunOutput::TorchrunOutput(const TorchrunLogs& logs, const Launch& launch, bool is_one_node)
    : logs_(logs),
      ranks_(RankMap::from_blocks(launch.rank_map)),
      nodes_(launch.nodes),
      folder_(logs.folder.empty() ? "" : attempt_folder(logs.folder, launch.attempt)),
      is_one_node_(is_one_node) {}

std::string TorchrunOutput::folder_of(int rank) const {
  if (folder_.empty()) return "";
  return fmt::format("{}/{}", folder_, is_one_node_ ? ranks_.local_rank(rank) : rank);
}

TorchrunOutput::Destination TorchrunOutput::destination(int rank, Stream stream) const {
  if (rank < 0 || rank >= ranks_.size()) return {};
  const int local_rank = ranks_.local_rank(rank);
  const bool tees = logs_.tee.has(local_rank, stream);
  const bool is_redirected = logs_.redirects.has(local_rank, stream);
  Destination result{.is_shown = logs_.shows(local_rank, stream)};
  if (tees) result.prefix = logs_.prefix_of(rank, local_rank, nodes_.at(ranks_.node_of(rank)).host);
  if ((tees || is_redirected) && !folder_.empty()) {
    result.file = fmt::format("{}/{}", folder_of(rank), log_name(stream));
  }
  return result;
}

std::string TorchrunOutput::duplicates(const Output& output) const {
  const auto& filters = logs_.duplicate_filters.at(static_cast<size_t>(output.stream));
  if (filters.empty()) return "";
  const Destination to = destination(output.rank, output.stream);
  if (!to.is_shown || to.file.empty()) return "";
  std::string lines;
  for (const std::string_view line : split(output.bytes, '\n')) {
    const auto is_in_line = [&](const std::string& text) {
      return !line.empty() && line.find(text) != std::string_view::npos;
    };
    if (std::ranges::any_of(filters, is_in_line)) lines += fmt::format("{}{}\n", to.prefix, line);
  }
  return lines;
}

std::string TorchrunOutput::file_of_duplicates(Stream stream) const {
  return fmt::format("{}/filtered_{}", folder_, log_name(stream));
}

}  // namespace xrun
