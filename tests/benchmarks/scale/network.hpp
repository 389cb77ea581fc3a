// An in-memory network that moves in rounds, and meters the parties that it is asked to.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "rendezvous/net/send_queue.hpp"
#include "rendezvous/net/signed_message.hpp"
#include "rendezvous/protocol/tree_shape.hpp"

namespace xrun::simulation {

// What one party has spent.
struct Cost {
  int64_t frames_in = 0;
  int64_t frames_out = 0;
  int64_t bytes_in = 0;
  int64_t bytes_out = 0;
  double cpu_seconds = 0;
  int64_t heap_bytes = 0;  // the most that it has held between two of its turns
};

using FramePointer = std::shared_ptr<const Frame>;

class Party {
 public:
  virtual ~Party() = default;
  virtual void accept(int caller) = 0;
  virtual void receive(int sender, const FramePointer& frame) = 0;
  virtual void hung_up(int peer) = 0;
  virtual void receive_signed(int sender, const SignedMessage& message) = 0;
};

// What is sent in one round arrives in the next. The links of a metered party carry bytes, through
// the objects that a Link is made of. Between the others, frames pass as they are.
class Network {
 public:
  Network(int nodes, bool encrypts);

  // The party must outlive the network's use.
  void add(int node, Party& party, bool is_metered);
  // Runs the work as that party's. The calls below are for such work, and for Party's methods.
  void act(int node, const std::function<void()>& work);

  void dial(int caller, int listener);
  void hang_up(int node, int peer);
  void send(int sender, int receiver, const FramePointer& frame);
  void send(int sender, int receiver, Frame frame);
  void broadcast(int sender, const std::set<int>& receivers, const FramePointer& frame);
  // Between an agent and the root, on a connection of its own.
  void send_signed(int sender, int receiver, const SignedMessage& message);

  // False if nothing was under way.
  bool run_round();
  // Of a metered party, since the last call.
  Cost take_cost(int node);

 private:
  struct LinkEnd {
    explicit LinkEnd(std::unique_ptr<TlsSession> session) : tls(std::move(session)) {}

    std::unique_ptr<TlsSession> tls;
    SendQueue outgoing{tls.get()};
    FrameDecoder decoder;
  };

  struct Packet {
    enum class Kind { on_link, opening, closing, signed_message };
    int sender = 0;
    FramePointer frame;
    std::string bytes;
    Kind kind = Kind::on_link;
  };

  struct Station {
    Party* party = nullptr;
    bool is_metered = false;
    std::map<int, LinkEnd> links;
    std::vector<Packet> arriving;
    Cost cost;
    int64_t heap_bytes = 0;
  };

  Station& station(int node) { return stations_[node + 1]; }
  void open_link(int node, int peer, TlsSession::Role role);
  void flush(int sender, int receiver, LinkEnd& link);
  void post(int receiver, Packet packet);
  void deliver(int node, const Packet& packet);
  void read(int node, int sender, std::string_view bytes);

  JobKey key_{"simulated", std::string(JobKey::bytes, 'k')};
  bool encrypts_;
  std::vector<Station> stations_;
  int64_t heap_under_way_ = 0;  // which is the network's, whoever allocated it
};

// What ChildLinks is on real sockets.
class Children {
 public:
  Children(Network& network, TreeShape tree, int parent)
      : network_(network), tree_(tree), parent_(parent) {}

  void add(int child) { children_.insert(child); }
  bool forget(int child) { return children_.erase(child) > 0; }
  void close(int child);
  void close_all();
  bool contains(int child) const { return children_.contains(child); }
  const std::set<int>& all() const { return children_; }

  void broadcast(const FramePointer& frame);
  void send_toward(AgentId agent, const Frame& frame);

 private:
  Network& network_;
  TreeShape tree_;
  int parent_;
  std::set<int> children_;
};

double cpu_seconds_so_far();

}  // namespace xrun::simulation
