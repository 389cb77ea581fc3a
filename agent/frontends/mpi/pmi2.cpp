#include "agent/frontends/mpi/pmi2.hpp"

#include <algorithm>
#include <climits>

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr size_t length_digits = 6;
constexpr size_t most_attributes = 65536;

// The keys are numbered afresh for each command, so only their order tells whose they are.
SpawnRequest read_pmi2_spawn(const Pmi2Message& message) {
  SpawnRequest request;
  std::string key;
  for (const auto& [name, value] : message.fields) {
    if (name == "subcmd") request.commands.push_back({.argv = {value}});
    if (name.starts_with("ppkey") || name.starts_with("infokey")) key = value;
    if (name.starts_with("ppval")) request.for_children[key] = value;
    if (request.commands.empty()) continue;
    SpawnRequest::Command& command = request.commands.back();
    if (name == "maxprocs") command.ranks = parse_int(value, 0, INT_MAX).value_or(0);
    if (name.starts_with("argv")) command.argv.push_back(value);
    if (name.starts_with("infoval")) command.info[key] = value;
  }
  return request;
}

}  // namespace

std::optional<Pmi2Message> Pmi2Message::read(std::string_view bytes) {
  if (bytes.size() < length_digits) return std::nullopt;
  const std::optional<int> length = parse_int(trim(bytes.substr(0, length_digits)), 0, INT_MAX);
  if (!length) throw ProtocolError("a message does not begin with its length");
  Pmi2Message message{.size = length_digits + *length};
  if (bytes.size() < message.size) return std::nullopt;
  const std::string_view body = bytes.substr(length_digits, *length);
  std::string pair;
  for (size_t i = 0; i < body.size(); ++i) {
    // A semicolon in a value is doubled.
    if (body[i] != ';' || (body.substr(i).starts_with(";;") && ++i > 0)) {
      pair += body[i];
      continue;
    }
    const size_t equals = std::min(pair.find('='), pair.size());
    message.fields.emplace_back(pair.substr(0, equals),
                                pair.substr(std::min(equals + 1, pair.size())));
    pair.clear();
  }
  return message;
}

std::string Pmi2Message::write(const Fields& fields) {
  std::string body;
  for (const auto& [name, value] : fields) {
    body += name + "=";
    for (const char letter : value) body.append(letter == ';' ? 2 : 1, letter);
    body += ';';
  }
  return fmt::format("{:<{}}{}", body.size(), length_digits, body);
}

std::string_view Pmi2Message::field(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Fields::value_type::first);
  return found == fields.end() ? std::string_view() : found->second;
}

size_t Pmi2Session::serve_next(std::string_view input) {
  if (!is_greeted_) {  // that line was answered before the rank was known
    const size_t end = input.find('\n');
    is_greeted_ = end != std::string_view::npos;
    return end + 1;
  }
  const std::optional<Pmi2Message> request = Pmi2Message::read(input);
  if (!request) return 0;
  latest_.command = request->field("cmd");
  latest_.thread = request->field("thrid");
  serve(*request);
  return request->size;
}

void Pmi2Session::serve(const Pmi2Message& request) {
  using std::to_string;
  const std::string& command = latest_.command;
  const std::string_view key = request.field("key");
  if (command == "fullinit") {
    Pmi2Message::Fields fields{{"pmi-version", "2"},
                               {"pmi-subversion", "0"},
                               {"rank", to_string(identity_.rank)},
                               {"size", to_string(identity_.size)},
                               {"appnum", to_string(identity_.program)},
                               {"debugged", "FALSE"},
                               {"pmiverbose", "FALSE"}};
    if (identity_.caller.spawn > 0) fields.emplace_back("spawner-jobid", "xrun-parent");
    reply(std::move(fields));
  } else if (command == "job-getid") {
    reply({{"jobid", identity_.store_name}});
  } else if (command == "kvs-put") {
    put(key, request.field("value"));
    reply();
  } else if (command == "kvs-fence") {
    enter_barrier();
  } else if (command == "info-getjobattr" && key == "universeSize") {
    reply_with_value(to_string(identity_.universe_size));
  } else if (command == "kvs-get" || command == "info-getjobattr") {
    reply_with_value(store_.get(identity_.rank, key));
  } else if (command == "info-putnodeattr") {
    put_attribute(key, request.field("value"));
  } else if (command == "info-getnodeattr") {
    get_attribute(key, request.field("wait") == "TRUE");
  } else if (command == "name-publish") {
    serve_name(NameRequest::Operation::publish, request);
  } else if (command == "name-unpublish") {
    serve_name(NameRequest::Operation::unpublish, request);
  } else if (command == "name-lookup") {
    serve_name(NameRequest::Operation::look_up, request);
  } else if (command == "spawn") {
    spawn(read_pmi2_spawn(request), [this](const MpiReply& answer) {
      if (answer.outcome != MpiReply::Outcome::done)
        return reply({{"errmsg", "refused by xrun"}}, -1);
      reply({{"jobid", fmt::format("xrun-spawn-{}", answer.source.spawn)}});
    });
  } else if (command == "finalize") {
    effects_.finalize();
    reply();
  } else if (command == "abort") {
    effects_.abort(1);  // the request has no code
  } else {
    throw ProtocolError("unknown command " + quote(command));
  }
}

void Pmi2Session::serve_name(NameRequest::Operation operation, const Pmi2Message& request) {
  ask_about_name(operation, request.field("name"), request.field("port"),
                 [this](const MpiReply& answer) {
                   if (answer.outcome == MpiReply::Outcome::exists)
                     return reply({{"errmsg", "name exists"}}, 1);
                   if (answer.outcome != MpiReply::Outcome::done)
                     return reply({{"errmsg", "no such name"}}, 1);
                   // Slurm's client reads the one, and MPICH's the other.
                   reply({{"value", answer.data}, {"port", answer.data}, {"found", "TRUE"}});
                 });
}

void Pmi2Session::get_attribute(std::string_view key, bool waits) {
  if (key.size() > max_pmi_key_bytes)
    throw ProtocolError(fmt::format("an attribute's key has at most {} bytes", max_pmi_key_bytes));
  const std::optional<std::string> value = lookup(attributes_.values, key);
  if (value || !waits) return reply_with_value(value);
  if (!attributes_.waiting.emplace(identity_.rank, this).second)
    throw ProtocolError("a rank may wait for only one attribute at a time");
  waiting_ = latest_;
  awaited_key_ = key;
}

void Pmi2Session::answer_wait() {
  std::swap(latest_, waiting_);  // another thread may have asked something since
  reply_with_value(lookup(attributes_.values, awaited_key_));
  std::swap(latest_, waiting_);
}

void Pmi2Session::put_attribute(std::string_view key, std::string_view value) {
  if (key.size() > max_pmi_key_bytes || value.size() > max_pmi_value_bytes ||
      attributes_.values.size() == most_attributes) {
    throw ProtocolError(
        fmt::format("a node has at most {} attributes, with keys of {} bytes and values of {}",
                    most_attributes, max_pmi_key_bytes, max_pmi_value_bytes));
  }
  attributes_.values[std::string(key)] = value;
  reply();
  for (auto each = attributes_.waiting.begin(); each != attributes_.waiting.end();) {
    const auto waiter = each++;
    if (waiter->second->awaited_key_ == key)
      attributes_.waiting.extract(waiter).mapped()->answer_wait();
  }
}

void Pmi2Session::reply(Pmi2Message::Fields fields, int code) const {
  if (!latest_.thread.empty()) fields.emplace(fields.begin(), "thrid", latest_.thread);
  fields.emplace(fields.begin(), "cmd", latest_.command + "-response");
  fields.emplace_back("rc", std::to_string(code));
  effects_.reply(Pmi2Message::write(fields));
}

void Pmi2Session::reply_with_value(const std::optional<std::string>& value) const {
  value ? reply({{"found", "TRUE"}, {"value", *value}}) : reply({{"found", "FALSE"}});
}

}  // namespace xrun
