// Checks that a LineFolder's output still says what each rank wrote.
#pragma once

#include <fmt/core.h>

#include <map>
#include <set>

#include "common/text/text.hpp"
#include "common/text/traceback.hpp"
#include "launcher/io/folding/line_folder.hpp"

namespace xrun {

class Unfolding {
 public:
  void feed(int rank, std::string_view bytes) {
    written_[rank] += bytes;
    folder_.feed(rank, bytes, now_);
  }

  void wait(Duration time) {
    now_ += time;
    folder_.advance(now_);
    take();
  }

  // Says what is wrong, if anything. Every rank must get all its lines back. They must be in order,
  // except for late copies if `may_have_warnings`.
  std::string finish(bool may_have_warnings) {
    folder_.flush(now_);
    take();
    if (folder_.due()) return "something is still held";
    for (const auto& [rank, bytes] : written_) {
      std::string all;
      std::string on_time;
      std::string late;
      for (const Item& item : items_) {
        if (!item.ranks.contains(rank) && !item.late.contains(rank)) continue;
        const std::string text = item.is_raw ? item.text : torch_prefix(rank) + " " + item.text;
        all += text;
        (item.ranks.contains(rank) ? on_time : late) += text;
      }
      const Lines wanted = lines_of(bytes, rank);
      const bool is_right = may_have_warnings
                                ? sorted(lines_of(late + on_time, rank)) == sorted(wanted) &&
                                      is_among(lines_of(on_time, rank), wanted)
                                : lines_of(all, rank) == wanted;
      if (!is_right) return fmt::format("rank {} wrote\n{}\nand got\n{}", rank, bytes, all);
    }
    return "";
  }

  int folded_lines = 0;
  int late_lines = 0;

 private:
  using Lines = std::vector<std::string>;
  using Kind = LineFolder::Piece::Kind;
  struct Item {
    std::string text;
    RankSet ranks;
    RankSet late;
    bool is_raw = false;  // otherwise it has lost any prefix
  };

  void take() {
    for (const LineFolder::Piece& piece : folder_.take()) {
      if (piece.kind == Kind::raw) items_.push_back({piece.bytes, piece.ranks, {}, true});
      for (int line = 0; line < piece.lines; ++line, ++late_lines)
        items_[item_of_line_.at(piece.first_line + line)].late.add(piece.ranks);
      for (std::string_view rest = piece.bytes; piece.kind == Kind::lines && !rest.empty();) {
        item_of_line_.push_back(items_.size());
        const std::string line(rest.substr(0, rest.find('\n')));
        const int owner = piece.ranks.size() == 1 ? piece.ranks.front() : -1;
        items_.push_back({lines_of(line, owner).front() + "\n", piece.ranks, {}});
        rest.remove_prefix(line.size() + 1);
        folded_lines += piece.ranks.size() > 1 ? 1 : 0;
      }
    }
  }

  // Without PyTorch's prefixes, which a range of ranks replaces.
  static Lines lines_of(const std::string& bytes, int rank) {
    const std::string prefix = torch_prefix(rank);
    Lines lines;
    for (std::string_view line : split(bytes, '\n')) {
      if (line.starts_with(prefix))
        line.remove_prefix(prefix.size() + (line.starts_with(prefix + " ") ? 1 : 0));
      lines.emplace_back(line);
    }
    return lines;
  }

  static std::multiset<std::string> sorted(const Lines& lines) {
    return {lines.begin(), lines.end()};
  }

  static bool is_among(const Lines& some, const Lines& all) {
    size_t found = 0;
    for (const std::string& line : all) found += found < some.size() && some[found] == line ? 1 : 0;
    return found == some.size();
  }

  LineFolder folder_;
  Clock::time_point now_;
  std::map<int, std::string> written_;
  std::vector<Item> items_;
  std::vector<size_t> item_of_line_;
};

}  // namespace xrun
