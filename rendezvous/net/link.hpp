#pragma once

#include <memory>

#include "common/os/event_loop.hpp"
#include "rendezvous/net/send_queue.hpp"
#include "rendezvous/protocol/link_end.hpp"

namespace xrun {

// Frames over a connected socket, on the event loop. May be destroyed from its own callbacks.
class Link {
 public:
  // A ProtocolError thrown from here closes the link.
  using OnFrame = std::function<void(Frame)>;
  using OnClose = std::function<void(const std::string& reason)>;

  // Without `tls` the socket must be a local one.
  Link(const EventLoop& loop, Fd socket, std::unique_ptr<TlsSession> tls = nullptr);

  // May be called again to hand the link on; frames that have arrived go to the new owner.
  void receive(OnFrame on_frame, OnClose on_close);
  // Never blocks and never calls back. A broken link shows as on_close later.
  void send(Frame frame);
  void send(SharedFrame frame);

  // A parent must only stay reachable: Ctrl-Z or a scheduler may suspend the launcher for days.
  enum class Peer { child, parent };
  // Both ends call this. The link closes when the peer is silent for `timeout`, or acknowledges
  // nothing for that long, unless that is 0.
  void keep_heartbeat(Duration timeout, Peer peer);
  // Called at every beat with the silence so far. It must not destroy the link.
  void on_beat(std::function<void(Duration silence)> callback) { on_beat_ = std::move(callback); }
  // No heartbeat has come for a few beats, though the peer's host answers.
  bool peer_seems_suspended() const;
  // From now on the parent must be heard from, like a child.
  void stop_excusing_parent() { peer_ = Peer::child; }
  // Asks the parent to excuse this process as if it were a parent itself.
  void announce_suspension(bool suspended);
  // While the link is open.
  int socket() const;
  // For on_close.
  LinkEnd how_it_ended() const { return end_; }

 private:
  struct Handlers {
    OnFrame on_frame;
    OnClose on_close;
  };

  void read();
  void deliver();
  void flush();
  void beat();
  void send_heartbeat();
  void give_up_on_peer();
  void close(LinkEnd end, const std::string& reason);

  std::optional<WatchedFd> socket_;
  std::unique_ptr<TlsSession> tls_;
  FrameDecoder decoder_;
  SendQueue outgoing_{tls_.get()};
  std::shared_ptr<const Handlers> handlers_;
  std::shared_ptr<void> alive_ = std::make_shared<char>();

  bool send_failed_ = false;
  LinkEnd end_ = LinkEnd::closed;

  Timer heartbeat_;
  Duration heartbeat_timeout_{};
  // Counted in beats, not read from a clock, so that time spent suspended is no silence.
  Duration silence_{};
  Duration unacknowledged_{};
  int beats_unheard_ = 0;
  bool sent_since_beat_ = false;
  Peer peer_ = Peer::child;
  bool suspended_ = false;
  bool peer_is_suspended_ = false;
  std::function<void(Duration)> on_beat_;
};

}  // namespace xrun
