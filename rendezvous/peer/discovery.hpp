#pragma once

#include <string>

namespace xrun::peer {

// Tells a rank who it is and how to reach rank 0, which is all that ranks need of a launcher's PMIx
// or of xrun-rendezvous. Every wait has a deadline.
class Discovery {
 public:
  virtual ~Discovery() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual bool is_on_one_node() const = 0;
  // Ranks with the same one are a node.
  virtual const std::string& host() const = 0;
  // Empty if it is not known.
  virtual std::string host_of(int some_rank) const = 0;

  // Rank 0's PeerInfo: on rank 0, and on the others.
  virtual void publish(std::string info) = 0;
  virtual std::string fetch() = 0;
  // To append if rank 0 does not answer as that PeerInfo says.
  virtual std::string doubt_about_info() const { return ""; }

  // This rank has reached rank 0.
  virtual void confirm() {}
  // All have.
  virtual void finish() {}
};

}  // namespace xrun::peer
