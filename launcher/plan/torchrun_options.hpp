// What torchrun's flags ask for, where xrun has no option of its own.
#pragma once

#include <array>
#include <map>
#include <set>

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// --nnodes MIN:MAX
struct NodeRange {
  int least = 1;
  int most = 1;

  std::string text() const;
};

// One xrun runs on each node, and they meet at an endpoint.
struct JoinOptions {
  std::string host;
  int port = 0;
  NodeRange nodes;
  std::optional<int> node_rank;
  std::optional<bool> is_host;  // of the endpoint, where its name does not tell
  std::optional<Duration> timeout;
  Duration last_call = 30s;  // for more nodes, once there are enough
  bool stays_open = false;   // to nodes that call when the job has begun

  std::string endpoint() const;
};

// The value of --redirects or --tee: 1 is stdout, 2 is stderr, and 3 is both.
struct StreamChoice {
  int for_all = 0;
  std::map<int, int> by_local_rank;

  bool has(int local_rank, Stream stream) const;
  bool is_empty() const;
};

struct TorchrunLogs {
  std::string folder;  // of this run; empty if no files are written
  bool folder_is_temporary = false;
  StreamChoice redirects;
  StreamChoice tee;
  std::set<int> shown_local_ranks;  // empty: all
  std::string role = "default";
  std::string prefix = "[${role_name}${local_rank}]:";
  std::array<std::vector<std::string>, 2> duplicate_filters;  // by Stream

  bool are_wanted() const;
  bool shows(int local_rank, Stream stream) const;
  // For a stream that --tee names.
  std::string prefix_of(int rank, int local_rank, const std::string& host) const;
};

struct TorchrunOptions {
  std::optional<int> ranks_per_node;  // whatever the hosts' slots
  std::optional<NodeRange> nodes;     // how many of the hosts to take
  bool stays_here = false;            // this xrun starts ranks on no other host
  std::optional<JoinOptions> join;
  TorchrunLogs logs;
  TorchrunSetup for_ranks;
};

}  // namespace xrun
