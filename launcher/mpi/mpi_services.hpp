#pragma once

#include <functional>
#include <string>

#include "launcher/mpi/name_table.hpp"
#include "launcher/mpi/subset_fences.hpp"
#include "launcher/mpi/worlds.hpp"

namespace xrun {

// The root's part in names, fences of some ranks, and requests for a rank's data, for all the
// worlds of one attempt. It owns no socket or clock.
class MpiServices {
 public:
  struct Effects {
    FindWorld find_world;
    std::function<void(int spawn, int node, const Frame&)> to_node;
    std::function<void(Duration, std::function<void()>)> after;
    std::function<void(const Diagnostic&)> say;
    std::function<bool()> is_ending;
  };

  explicit MpiServices(Effects effects);
  MpiServices(const MpiServices&) = delete;
  MpiServices& operator=(const MpiServices&) = delete;

  // False if the frame is somebody else's.
  bool receive(const Frame& frame);
  void reply(const MpiReply& reply) const;
  std::string name_rank(RankId rank) const;

 private:
  struct Lookup {
    RankId caller;
    Duration timeout{};
    Duration waited{};
  };

  void take_name_request(NameRequest request);
  void forward(const ModexRequest& request) const;
  void pass_data_on(MpiReply data) const;
  void keep_watch();
  void age_lookups();
  void age_fences();

  Effects effects_;
  NameTable names_;
  SubsetFences fences_;
  std::map<uint64_t, Lookup> lookups_;  // that may still wait
  bool is_watching_ = false;
  bool has_warned_of_lookup_ = false;
  bool has_warned_of_fence_ = false;
};

}  // namespace xrun
