#pragma once

#include <map>

#include "agent/frontends/byte_stream.hpp"
#include "agent/frontends/frameworks/http_request.hpp"
#include "rendezvous/net/acceptor.hpp"

namespace xrun {

// Answers one request a connection, on 127.0.0.1, and only for this user.
class HttpServer {
 public:
  // May be called later, when the caller has gone, but not after the server has.
  using Respond = std::function<void(const HttpResponse&)>;

  struct Handlers {
    std::function<void(const HttpRequest&, Respond)> on_request;
    Callback on_stranger;
  };

  // Throws if it cannot listen.
  HttpServer(const EventLoop& loop, size_t max_body_bytes, Handlers handlers);

  int port() const { return acceptor_.port(); }

 private:
  struct Connection {
    Connection(const EventLoop& loop, Fd fd, size_t max_body_bytes)
        : stream(loop, std::move(fd)), deadline(loop), parser(max_body_bytes) {}

    ByteStream stream;
    Timer deadline;
    HttpRequestParser parser;
    bool answered = false;
    bool caller_has_finished = false;
  };

  void admit(Fd socket);
  void close_if_slow(uint64_t id);
  void take_bytes(uint64_t id, std::string_view bytes);
  void respond(uint64_t id, const HttpResponse& response);
  void close_if_done(uint64_t id);

  EventLoop loop_;
  size_t max_body_bytes_;
  Handlers handlers_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Connection> connections_;
  Acceptor acceptor_;
};

}  // namespace xrun
