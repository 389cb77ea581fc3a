#include "rendezvous/peer/mailbox.hpp"

#include "unit/catch.hpp"
#include "unit/rendezvous/store_request.hpp"

using namespace xrun;

TEST_CASE("an add whose message comes twice, or late, counts once") {
  using enum StoreRequest::Operation;
  peer::Mailbox mailbox(0, 3);
  const auto ask = [&](const StoreRequest& request) {
    return mailbox.take({.kind = peer::PeerMessage::Kind::store, .request = request})
        .from_store.value;
  };
  CHECK(ask(request_of(1, add)) == to_bytes(int64_t{5}));
  CHECK(ask(request_of(2, add)) == to_bytes(int64_t{10}));
  CHECK(ask(request_of(1, add)) == to_bytes(int64_t{5}));
  CHECK(ask(request_of(1, add, 2)) == to_bytes(int64_t{15}));
  ask(request_of(1, add));
  CHECK(ask(request_of(0, get)) == "15");
}
