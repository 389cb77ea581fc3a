// PMI-2, which Slurm's libpmi2 speaks. After one line of PMI-1, each message is its length in six
// characters and then "key=value;" pairs.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/frontends/mpi/pmi_session.hpp"

namespace xrun {

inline constexpr std::string_view pmi2_greeting =
    "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n";

class Pmi2Message {
 public:
  using Fields = std::vector<std::pair<std::string, std::string>>;
  static constexpr size_t max_bytes = size_t{1} << 20;

  // The one that `bytes` begin with, or nothing until it is complete. Throws ProtocolError.
  static std::optional<Pmi2Message> read(std::string_view bytes);
  static std::string write(const Fields& fields);

  // Empty if it is missing.
  std::string_view field(std::string_view name) const;

  Fields fields;
  size_t size = 0;  // on the wire
};

class Pmi2Session;

// What ranks put for the others on their node. It shows at once.
struct NodeAttributes {
  Entries values;
  std::map<int, Pmi2Session*> waiting;  // by rank
};

class Pmi2Session : public PmiSession {
 public:
  // The attributes are shared by the node's sessions, and none may be used after another has gone.
  Pmi2Session(Identity identity, FencedStore& store, NodeAttributes& attributes, Effects effects)
      : PmiSession(std::move(identity), store, std::move(effects)), attributes_(attributes) {}

  // For one that has been taken out of those waiting: the value, or that there is none.
  void answer_wait();

 private:
  struct Request {
    std::string command;
    std::string thread;
  };

  size_t serve_next(std::string_view input) override;
  size_t longest_request() const override { return Pmi2Message::max_bytes; }
  void confirm_barrier() override { reply(); }

  void serve(const Pmi2Message& request);
  void serve_name(NameRequest::Operation operation, const Pmi2Message& request);
  void get_attribute(std::string_view key, bool waits);
  void put_attribute(std::string_view key, std::string_view value);
  // These answer the latest request.
  void reply(Pmi2Message::Fields fields = {}, int code = 0) const;
  void reply_with_value(const std::optional<std::string>& value) const;

  NodeAttributes& attributes_;
  bool is_greeted_ = false;
  Request latest_;
  Request waiting_;
  std::string awaited_key_;
};

}  // namespace xrun
