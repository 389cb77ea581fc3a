#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "rendezvous/protocol/mpi_messages.hpp"
#include "rendezvous/store/fenced_store.hpp"

namespace xrun {

inline constexpr size_t max_pmi_key_bytes = 64;
inline constexpr size_t max_pmi_value_bytes = 1024;
inline constexpr size_t max_pmi_unfenced_bytes = size_t{16} << 20;

// One rank's conversation in PMI-1 or PMI-2. It is fed bytes and owns no socket.
class PmiSession {
 public:
  struct Identity {
    int rank = 0;
    int size = 0;
    int program = 0;
    std::string store_name;
    int universe_size = 0;
    MpiCaller caller;
  };

  struct Effects {
    std::function<void(const std::string&)> reply;
    std::function<void(Entries)> enter_barrier;
    std::function<void(int code)> abort;
    std::function<void(SpawnRequest)> spawn;
    std::function<void()> finalize;
    std::function<void(const Frame&)> ask_root;
  };

  // The store is shared by the node's ranks, and must outlive the session.
  PmiSession(Identity identity, FencedStore& store, Effects effects);
  PmiSession(const PmiSession&) = delete;
  PmiSession& operator=(const PmiSession&) = delete;
  virtual ~PmiSession() = default;

  // These throw ProtocolError.
  void feed(std::string_view bytes);
  // A session begins in a barrier, so nothing is answered before the first call.
  void leave_barrier();
  void take_reply(const MpiReply& reply);

  // Its library puts off `finalize`, and it has said nothing since a barrier.
  bool may_have_finalized() const { return finalizes_at_exit_ && left_barrier_; }

 protected:
  using OnReply = std::function<void(const MpiReply&)>;

  // Serves the first request, and returns its length; or 0 if it is not complete.
  virtual size_t serve_next(std::string_view input) = 0;
  virtual size_t longest_request() const = 0;
  virtual void confirm_barrier() = 0;

  void put(std::string_view key, std::string_view value);
  // These three put off further requests until they are answered.
  void enter_barrier();
  void spawn(SpawnRequest request, OnReply on_reply);
  void ask_about_name(NameRequest::Operation operation, std::string_view name,
                      std::string_view port, OnReply on_reply);

  const Identity identity_;
  FencedStore& store_;
  const Effects effects_;
  bool finalizes_at_exit_ = false;

 private:
  void serve_waiting_requests();

  std::string input_;
  OnReply on_reply_;
  size_t unfenced_bytes_ = 0;
  bool begun_ = false;
  bool listening_ = false;
  bool left_barrier_ = false;
};

}  // namespace xrun
