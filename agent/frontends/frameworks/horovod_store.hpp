#pragma once

#include <set>

#include "agent/frontends/frameworks/http_server.hpp"
#include "agent/frontends/front_end.hpp"
#include "rendezvous/store/store_cache.hpp"

namespace xrun {

// The HTTP store through which the ranks of Horovod's Gloo controller swap addresses.
class HorovodStore : public FrontEnd {
 public:
  // Throws if it cannot listen.
  explicit HorovodStore(const Context& context);

  void describe(int rank, Environment& environment) override;
  bool receive(const Frame& frame) override { return store_.receive(frame); }

 private:
  void serve(const HttpRequest& request, const HttpServer::Respond& respond);
  void refuse_gloo() const;
  void check_reachable(const std::string& addresses);
  void notify_once(const std::string& text);

  Context context_;
  StoreCache store_;
  HttpServer server_;
  std::string port_;
  std::set<std::string> notices_;
};

}  // namespace xrun
