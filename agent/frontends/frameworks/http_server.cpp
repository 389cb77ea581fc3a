#include "agent/frontends/frameworks/http_server.hpp"

#include "common/net/socket.hpp"

namespace xrun {
namespace {

constexpr size_t max_connections = 2048;
// For sending a request, and again for reading the response.
constexpr Duration time_for_caller = 60s;

}  // namespace

HttpServer::HttpServer(const EventLoop& loop, size_t max_body_bytes, Handlers handlers)
    : loop_(loop),
      max_body_bytes_(max_body_bytes),
      handlers_(std::move(handlers)),
      acceptor_(loop, listen_tcp(IpAddress::loopback(), {}),
                std::bind_front(&HttpServer::admit, this)) {}

void HttpServer::admit(Fd socket) {
  if (!tcp_peer_is_same_user(socket.get())) {
    char byte = 0;
    // Whose a connection was cannot be told once it is closed.
    if (recv(socket.get(), &byte, 1, MSG_PEEK) == 0) return;
    const std::string refusal = HttpResponse{403, "this is another user's job\n"}.bytes();
    send(socket.get(), refusal.data(), refusal.size(), MSG_NOSIGNAL);
    return handlers_.on_stranger();
  }
  if (connections_.size() >= max_connections) connections_.erase(connections_.begin());
  const uint64_t id = ++last_id_;
  connections_.try_emplace(id, loop_, std::move(socket), max_body_bytes_);
  connections_.at(id).stream.receive(std::bind_front(&HttpServer::take_bytes, this, id),
                                     [this, id] {
                                       connections_.at(id).caller_has_finished = true;
                                       close_if_done(id);
                                     });
  close_if_slow(id);
}

void HttpServer::close_if_slow(uint64_t id) {
  connections_.at(id).deadline.start(time_for_caller, [this, id] { connections_.erase(id); });
}

void HttpServer::take_bytes(uint64_t id, std::string_view bytes) {
  Connection& connection = connections_.at(id);
  if (connection.answered || connection.parser.request() != nullptr) return;
  connection.parser.feed(bytes);
  if (const auto& refusal = connection.parser.refusal()) return respond(id, *refusal);
  if (const HttpRequest* request = connection.parser.request()) {
    connection.deadline.cancel();
    handlers_.on_request(*request, std::bind_front(&HttpServer::respond, this, id));
  }
}

void HttpServer::respond(uint64_t id, const HttpResponse& response) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  found->second.answered = true;
  found->second.stream.send(response.bytes());
  found->second.stream.finish_sending();
  close_if_slow(id);
  close_if_done(id);
}

// Closing with bytes unread would reset the connection, and a refused caller never learn why.
void HttpServer::close_if_done(uint64_t id) {
  const Connection& connection = connections_.at(id);
  const bool owed =
      connection.answered ? connection.stream.unsent() > 0 : connection.parser.request() != nullptr;
  if (connection.caller_has_finished && !owed) connections_.erase(id);
}

}  // namespace xrun
