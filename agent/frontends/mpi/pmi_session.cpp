#include "agent/frontends/mpi/pmi_session.hpp"

#include <utility>

namespace xrun {

PmiSession::PmiSession(Identity identity, FencedStore& store, Effects effects)
    : identity_(std::move(identity)), store_(store), effects_(std::move(effects)) {}

void PmiSession::feed(std::string_view bytes) {
  input_ += bytes;
  serve_waiting_requests();
}

void PmiSession::leave_barrier() {
  left_barrier_ = std::exchange(begun_, true);
  if (left_barrier_) confirm_barrier();
  listening_ = true;
  serve_waiting_requests();
}

void PmiSession::take_reply(const MpiReply& reply) {
  if (!on_reply_) return;
  std::exchange(on_reply_, {})(reply);
  listening_ = true;
  serve_waiting_requests();
}

void PmiSession::serve_waiting_requests() {
  std::string_view rest = input_;
  while (listening_) {
    const size_t served = serve_next(rest.substr(0, longest_request() + 1));
    if (served == 0) break;
    left_barrier_ = false;
    rest.remove_prefix(served);
  }
  input_.erase(0, input_.size() - rest.size());
  if (input_.size() > longest_request()) {
    throw ProtocolError(fmt::format("a request is longer than {} bytes", longest_request()));
  }
}

void PmiSession::put(std::string_view key, std::string_view value) {
  if (key.empty() || key.size() > max_pmi_key_bytes || value.size() > max_pmi_value_bytes) {
    throw ProtocolError(fmt::format("a key has 1 to {} bytes, and a value at most {}",
                                    max_pmi_key_bytes, max_pmi_value_bytes));
  }
  unfenced_bytes_ += key.size() + value.size();
  if (unfenced_bytes_ > max_pmi_unfenced_bytes) {
    throw ProtocolError(
        fmt::format("over {} MiB were put before a barrier", max_pmi_unfenced_bytes >> 20));
  }
  store_.put(identity_.rank, std::string(key), std::string(value));
}

void PmiSession::enter_barrier() {
  listening_ = false;
  unfenced_bytes_ = 0;
  effects_.enter_barrier(store_.take_unfenced(identity_.rank));
}

void PmiSession::spawn(SpawnRequest request, OnReply on_reply) {
  listening_ = false;
  on_reply_ = std::move(on_reply);
  request.caller = identity_.caller;
  effects_.spawn(std::move(request));
}

void PmiSession::ask_about_name(NameRequest::Operation operation, std::string_view name,
                                std::string_view port, OnReply on_reply) {
  listening_ = false;
  on_reply_ = std::move(on_reply);
  effects_.ask_root(
      encode(NameRequest{identity_.caller, operation, std::string(name), std::string(port)}));
}

}  // namespace xrun
