#pragma once

#include "rendezvous/protocol/spawn_messages.hpp"

namespace xrun {

// One run of a node's ranks, as the tree sees it.
class LocalAttempt {
 public:
  virtual ~LocalAttempt() = default;

  virtual int node() const = 0;
  virtual const Launch& launch() const = 0;

  // Throws ProtocolError for a frame that is not its business.
  virtual void from_parent(const Frame& frame) = 0;
  // False if the frame is to be passed up.
  virtual bool from_child(const Frame& frame) = 0;
  // These three take what was routed to this node.
  virtual void deliver(const Frame& frame) = 0;
  virtual void deliver(const SpawnFrame& addressed) = 0;
  virtual void feed_input(std::string bytes) = 0;
  // The last word of a subtree whose ranks have all ended.
  virtual void send_last_calls() = 0;

  virtual bool is_over() const = 0;
  // It is over, but a process or the spawner is stuck. It must then not be destroyed.
  virtual bool has_remains() const = 0;
};

}  // namespace xrun
