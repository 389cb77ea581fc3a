#pragma once

#include "launcher/plan/torchrun_options.hpp"

namespace xrun {

// Where torchrun's flags send the output of one attempt's ranks. It writes nothing itself.
class TorchrunOutput {
 public:
  struct Destination {
    bool is_shown = true;
    std::string prefix;
    std::string file;  // empty: none
  };

  // With `is_one_node`, folders are named after local ranks, and otherwise after ranks.
  TorchrunOutput(const TorchrunLogs& logs, const Launch& launch, bool is_one_node);

  const RankMap& ranks() const { return ranks_; }
  // Empty if no files are written.
  std::string folder_of(int rank) const;
  Destination destination(int rank, Stream stream) const;

  // Of what --tee shows, the lines that a filter asks for, with their prefix; and their file.
  std::string duplicates(const Output& output) const;
  std::string file_of_duplicates(Stream stream) const;

 private:
  const TorchrunLogs& logs_;
  RankMap ranks_;
  std::vector<NodeAddress> nodes_;
  std::string folder_;
  bool is_one_node_;
};

}  // namespace xrun
