// TLS 1.3 with the job's key as the only credential. Works on bytes; owns no socket.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "rendezvous/protocol/frame.hpp"

struct ssl_st;
struct ssl_ctx_st;
struct ssl_session_st;

namespace xrun {

// Must outlive its sessions. OpenSSL is set up on first use, which a one-node job never pays for.
class JobKey {
 public:
  static constexpr size_t bytes = 32;

  JobKey(std::string job_id, std::string key);

  const std::string& job_id() const { return job_id_; }
  const std::string& secret() const { return key_; }

 private:
  friend class TlsSession;
  ssl_ctx_st* context();
  ssl_session_st* new_shared_secret(ssl_st* ssl) const;

  std::string job_id_;
  std::string key_;
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

// The peer names the same job, but has another key. A server has an alert to send.
class WrongKey : public ProtocolError {
 public:
  using ProtocolError::ProtocolError;
};

// What OpenSSL reads from and writes to.
struct TlsWire {
  std::string_view arriving;
  std::string leaving;
};

class TlsSession {
 public:
  enum class Role { client, server };

  TlsSession(JobKey& key, Role role);

  // Held back until the peer has proved that it knows the key.
  void send(std::string_view plain);
  // Passes on what the bytes decrypt to. Throws ProtocolError if they are not from this job.
  void receive(std::string_view wire, const std::function<void(std::string_view)>& on_plain);
  // Appends what has to go to the peer.
  void take_wire_bytes(std::string& wire);

 private:
  void continue_handshake();

  std::unique_ptr<TlsWire> wire_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  bool established_ = false;
  std::string held_back_;
};

}  // namespace xrun
