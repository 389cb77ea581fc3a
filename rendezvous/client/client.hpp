#pragma once

#include <mutex>

#include "rendezvous/client/channel.hpp"
#include "rendezvous/client/rendezvous.hpp"

namespace xrun {

// A rank's blocking connection to its agent. Its waits end when the agent goes or the generation
// is aborted; their deadlines are kept by the launcher, which can see who is missing.
class RendezvousClient final : public Rendezvous {
 public:
  // Joins the rank's next generation.
  RendezvousClient(Fd connection, int rank, int attempt);

  const Welcome& welcome() const override { return welcome_; }
  std::string name_of_setting(std::string_view option) const override {
    return std::string(option);
  }
  void put(const std::string& key, const std::string& value) override;
  void fence() override;
  std::optional<std::string> get(const std::string& key) override;
  void announce_ready() override;
  void open_store() override;
  std::string name_of_store() override { return "the launcher"; }
  std::optional<StoreReply> ask_store(const StoreRequest& request) override;
  bool await_wake_up(Duration timeout) override;
  void report_abort(const Aborted& error, int culprit) override;
  void announce_standstill() override;
  void close() override { channel_.close_own_copy(); }

 private:
  void send_notice(const Notice& notice) override;
  void await_abort(Duration timeout) override;
  void send(const Frame& frame);
  Frame ask(Frame request);
  std::optional<StoreReply> await_store(uint64_t sequence, Duration timeout);
  std::optional<Frame> receive(Duration timeout);

  Channel channel_;
  std::mutex sending_;
  std::mutex receiving_;
  std::optional<Aborted> aborted_;
  uint32_t last_request_ = 0;
  uint64_t last_store_request_ = 0;
  Welcome welcome_;
};

}  // namespace xrun
