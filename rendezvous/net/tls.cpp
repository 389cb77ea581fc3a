#include "rendezvous/net/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <utility>

#include "common/error.hpp"
#include "common/os/lazy_library.hpp"
#include "rendezvous/protocol/frame.hpp"

namespace xrun {
namespace {

constexpr const char* cipher_name = "TLS_AES_128_GCM_SHA256";
constexpr unsigned char cipher_id[] = {0x13, 0x01};

std::string openssl_reason() {
  const char* reason =
      XRUN_LAZY(crypto, ERR_reason_error_string)(XRUN_LAZY(crypto, ERR_peek_last_error)());
  XRUN_LAZY(crypto, ERR_clear_error)();
  return reason != nullptr ? reason : "closed";
}

const unsigned char* as_bytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

bool configure_tls(SSL_CTX* context, int setting, long value) {
  return XRUN_LAZY(ssl, SSL_CTX_ctrl)(context, setting, value, nullptr) != 0;
}

// A system's default may begin with P-384, which costs ten times as much, and an agent shakes hands
// six times. In FIPS mode there may be no X25519.
void choose_key_exchange(SSL_CTX* context) {
  for (std::string groups : {"X25519:P-256", "P-256"}) {
    if (XRUN_LAZY(ssl, SSL_CTX_ctrl)(context, SSL_CTRL_SET_GROUPS_LIST, 0, groups.data()) == 1)
      return;
    XRUN_LAZY(crypto, ERR_clear_error)();
  }
}

TlsWire& wire_of(BIO* bio) { return *static_cast<TlsWire*>(XRUN_LAZY(crypto, BIO_get_data)(bio)); }

int read_wire(BIO* bio, char* to, int room) {
  std::string_view& arriving = wire_of(bio).arriving;
  XRUN_LAZY(crypto, BIO_clear_flags)(bio, BIO_FLAGS_RWS | BIO_FLAGS_SHOULD_RETRY);
  if (arriving.empty()) {
    XRUN_LAZY(crypto, BIO_set_flags)(bio, BIO_FLAGS_READ | BIO_FLAGS_SHOULD_RETRY);
    return -1;
  }
  const size_t size = arriving.copy(to, room);
  arriving.remove_prefix(size);
  return static_cast<int>(size);
}

int write_wire(BIO* bio, const char* from, int size) {
  wire_of(bio).leaving.append(from, size);
  return size;
}

// OpenSSL's memory BIO would copy and clear every byte once more in each direction.
BIO* new_bio(TlsWire& wire) {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = XRUN_LAZY(crypto, BIO_meth_new)(BIO_TYPE_SOURCE_SINK, "xrun");
    if (made == nullptr) fail("cannot set up TLS 1.3: {}", openssl_reason());
    XRUN_LAZY(crypto, BIO_meth_set_read)(made, read_wire);
    XRUN_LAZY(crypto, BIO_meth_set_write)(made, write_wire);
    XRUN_LAZY(crypto, BIO_meth_set_ctrl)
    (made, [](BIO*, int request, long, void*) { return long{request == BIO_CTRL_FLUSH}; });
    return made;
  }();
  BIO* bio = XRUN_LAZY(crypto, BIO_new)(method);
  if (bio == nullptr) fail("cannot set up TLS 1.3: {}", openssl_reason());
  XRUN_LAZY(crypto, BIO_set_data)(bio, &wire);
  XRUN_LAZY(crypto, BIO_set_init)(bio, 1);
  return bio;
}

const JobKey& key_of(SSL* ssl) {
  return *static_cast<const JobKey*>(XRUN_LAZY(ssl, SSL_get_ex_data)(ssl, 0));
}

}  // namespace

JobKey::JobKey(std::string job_id, std::string key)
    : job_id_(std::move(job_id)), key_(std::move(key)), context_(nullptr, [](SSL_CTX* context) {
        XRUN_LAZY(ssl, SSL_CTX_free)(context);
      }) {}

SSL_SESSION* JobKey::new_shared_secret(SSL* ssl) const {
  SSL_SESSION* session = XRUN_LAZY(ssl, SSL_SESSION_new)();
  if (session != nullptr &&
      XRUN_LAZY(ssl, SSL_SESSION_set1_master_key)(session, as_bytes(key_), key_.size()) &&
      XRUN_LAZY(ssl, SSL_SESSION_set_cipher)(session,
                                             XRUN_LAZY(ssl, SSL_CIPHER_find)(ssl, cipher_id)) &&
      XRUN_LAZY(ssl, SSL_SESSION_set_protocol_version)(session, TLS1_3_VERSION)) {
    return session;
  }
  XRUN_LAZY(ssl, SSL_SESSION_free)(session);
  return nullptr;
}

SSL_CTX* JobKey::context() {
  if (context_) return context_.get();
  context_.reset(XRUN_LAZY(ssl, SSL_CTX_new)(XRUN_LAZY(ssl, TLS_method)()));
  SSL_CTX* context = context_.get();
  if (context == nullptr ||
      !configure_tls(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION) ||
      !XRUN_LAZY(ssl, SSL_CTX_set_ciphersuites)(context, cipher_name)) {
    fail("cannot set up TLS 1.3: {}", openssl_reason());
  }
  choose_key_exchange(context);
  XRUN_LAZY(ssl, SSL_CTX_set_num_tickets)(context, 0);
  configure_tls(context, SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF);
  configure_tls(context, SSL_CTRL_MODE, SSL_MODE_RELEASE_BUFFERS);
  XRUN_LAZY(ssl, SSL_CTX_set_psk_use_session_callback)
  (context,
   [](SSL* ssl, const EVP_MD*, const unsigned char** id, size_t* size, SSL_SESSION** session) {
     *id = as_bytes(key_of(ssl).job_id_);
     *size = key_of(ssl).job_id_.size();
     *session = key_of(ssl).new_shared_secret(ssl);
     return static_cast<int>(*session != nullptr);
   });
  XRUN_LAZY(ssl, SSL_CTX_set_psk_find_session_callback)
  (context, [](SSL* ssl, const unsigned char* id, size_t size, SSL_SESSION** session) {
    const std::string_view job_id(reinterpret_cast<const char*>(id), size);
    *session = job_id == key_of(ssl).job_id_ ? key_of(ssl).new_shared_secret(ssl) : nullptr;
    return static_cast<int>(*session != nullptr);
  });
  return context;
}

TlsSession::TlsSession(JobKey& key, Role role)
    : wire_(std::make_unique<TlsWire>()),
      ssl_(XRUN_LAZY(ssl, SSL_new)(key.context()), XRUN_LAZY(ssl, SSL_free)) {
  if (!ssl_) fail("cannot set up TLS 1.3: {}", openssl_reason());
  XRUN_LAZY(ssl, SSL_set_ex_data)(ssl_.get(), 0, &key);
  BIO* bio = new_bio(*wire_);
  XRUN_LAZY(ssl, SSL_set_bio)(ssl_.get(), bio, bio);
  if (role == Role::server) {
    XRUN_LAZY(ssl, SSL_set_accept_state)(ssl_.get());
  } else {
    XRUN_LAZY(ssl, SSL_set_connect_state)(ssl_.get());
    continue_handshake();
  }
}

void TlsSession::continue_handshake() {
  const int result = XRUN_LAZY(ssl, SSL_do_handshake)(ssl_.get());
  if (result != 1) {
    if (XRUN_LAZY(ssl, SSL_get_error)(ssl_.get(), result) == SSL_ERROR_WANT_READ) return;
    // OpenSSL's versions answer a wrong key with different alerts.
    const int reason = ERR_GET_REASON(XRUN_LAZY(crypto, ERR_peek_last_error)());
    const bool is_wrong_key = reason == SSL_R_BINDER_DOES_NOT_VERIFY ||
                              reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
                              reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER;
    const std::string text = "not of this job (TLS: " + openssl_reason() + ")";
    if (is_wrong_key) throw WrongKey(text);
    throw ProtocolError(text);
  }
  // A server may ignore the key and show a certificate, which proves nothing here.
  if (XRUN_LAZY(ssl, SSL_session_reused)(ssl_.get()) != 1)
    throw ProtocolError("not of this job (no key)");
  established_ = true;
  send(std::exchange(held_back_, {}));
}

void TlsSession::send(std::string_view plain) {
  size_t written = 0;
  if (!established_) {
    held_back_ += plain;
  } else if (!plain.empty() &&
             !XRUN_LAZY(ssl, SSL_write_ex)(ssl_.get(), plain.data(), plain.size(), &written)) {
    XRUN_LAZY(crypto, ERR_clear_error)();  // the session is broken, which receive() reports
  }
}

void TlsSession::receive(std::string_view wire,
                         const std::function<void(std::string_view)>& on_plain) {
  wire_->arriving = wire;  // OpenSSL asks for more only when it has taken all of it
  if (!established_) continue_handshake();
  if (!established_) return;
  char record[SSL3_RT_MAX_PLAIN_LENGTH];
  for (size_t size = 0;
       XRUN_LAZY(ssl, SSL_read_ex)(ssl_.get(), record, sizeof record, &size) == 1;) {
    on_plain({record, size});
  }
  if (XRUN_LAZY(ssl, SSL_get_error)(ssl_.get(), 0) != SSL_ERROR_WANT_READ) {
    throw ProtocolError("TLS: " + openssl_reason());
  }
}

void TlsSession::take_wire_bytes(std::string& wire) {
  if (wire.empty()) return wire.swap(wire_->leaving);
  wire += wire_->leaving;
  wire_->leaving.clear();
}

}  // namespace xrun
