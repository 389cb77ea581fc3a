#pragma once

#include "rendezvous/client/deadline.hpp"
#include "rendezvous/peer/peers.hpp"
#include "rendezvous/store/fenced_store.hpp"

namespace xrun::peer {

// A rendezvous that the ranks run among themselves. Rank 0 gathers the fences, and keeps the
// store.
class PeerRendezvous final : public Rendezvous {
 public:
  // The welcome's generation is the scope. `call` is the function of libxrun that waits in fences.
  PeerRendezvous(Peers& peers, Welcome welcome, std::string_view call)
      : peers_(peers), welcome_(std::move(welcome)), call_(call) {}
  PeerRendezvous(const PeerRendezvous&) = delete;
  PeerRendezvous& operator=(const PeerRendezvous&) = delete;
  ~PeerRendezvous() override;

  const Welcome& welcome() const override { return welcome_; }
  std::string name_of_setting(std::string_view option) const override {
    return variable_for(option);
  }
  void put(const std::string& key, const std::string& value) override {
    keys_.put(peers_.rank(), key, value);
  }
  void fence() override;
  std::optional<std::string> get(const std::string& key) override;
  void announce_ready() override {}
  void open_store() override;
  std::string name_of_store() override { return peers_.name({0}) + ", which keeps the store,"; }
  std::optional<StoreReply> ask_store(const StoreRequest& request) override;
  bool await_wake_up(Duration timeout) override;
  void report_abort(const Aborted& error, int culprit) override;
  void close() override { is_forked_copy_ = true; }

  // Throws the report that all ranks agree on.
  [[noreturn]] void give_up(AbortCause cause, const std::string& reason);

 private:
  int scope() const { return welcome_.scope.generation; }
  std::string_view call() const { return has_store_ ? handle_call_at(fences_passed_) : call_; }
  void send_notice(const Notice& notice) override;
  void await_abort(Duration timeout) override;
  Peers::Delivery deliver_to_store(StoreRequest request);
  PeerMessage fence_message(PeerMessage::Kind kind, Entries entries = {}) const;
  void deliver_to_all(std::vector<int> ranks, const PeerMessage& message, Deadline& deadline);
  Entries await_release(Deadline& deadline);
  std::vector<int> absent_ranks();
  Duration head_start_of_rank_0() const;
  void check_deadline(Deadline& deadline, const std::function<std::vector<int>()>& awaited);
  [[noreturn]] void report_departure(int rank);
  bool is_still_here(int rank);

  Peers& peers_;
  Welcome welcome_;
  std::string_view call_;
  bool has_store_ = false;
  int fences_passed_ = 0;
  FencedStore keys_;
  bool is_forked_copy_ = false;
};

}  // namespace xrun::peer
