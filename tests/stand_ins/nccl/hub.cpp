#include "hub.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/random.h>
#include <unistd.h>

#include <cstdio>
#include <sstream>
#include <thread>
#include <vector>

#include "support/elements.hpp"

namespace stand_in {
namespace {

uint64_t random_number() {
  uint64_t number = 0;
  if (getrandom(&number, sizeof number, 0) < 0) std::abort();
  return number;
}

bool selects(std::string setting, const std::string& name) {
  const bool excludes = setting.starts_with('^');
  setting.erase(0, excludes);
  const bool exact = setting.starts_with('=');
  std::istringstream entries(setting.substr(exact));
  for (std::string entry; std::getline(entries, entry, ',');) {
    if (exact ? name == entry : name.starts_with(entry)) return !excludes;
  }
  return excludes;
}

std::optional<Address> first_interface(const std::string& setting) {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return std::nullopt;
  std::optional<Address> found;
  for (const ifaddrs* entry = all; entry && !found; entry = entry->ifa_next) {
    const int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    if (!(entry->ifa_flags & IFF_RUNNING) || !selects(setting, entry->ifa_name)) continue;
    found = Address{
        {}, family == AF_INET ? socklen_t{sizeof(sockaddr_in)} : socklen_t{sizeof(sockaddr_in6)}};
    std::memcpy(&found->socket, entry->ifa_addr, found->size);
  }
  freeifaddrs(all);
  return found;
}

// Integers wrap, and their average divides the wrapped sum, as in NCCL.
template <typename T>
T combine(xrun_op op, T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (op == XRUN_MIN) return std::min(a, b);
  if (op == XRUN_MAX) return std::max(a, b);
  const Wide x = a, y = b;  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  return static_cast<T>(op == XRUN_PROD ? x * y : x + y);
}

using Buffers = std::vector<std::string>;

// As around NCCL's ring, every step is rounded to the stored type. An average of floats multiplies
// each term by 1/n, itself rounded to that type.
template <typename T, typename Stored = T>
std::string reduce_as(const Buffers& inputs, xrun_op op, const elements::SmallFloat& format = {}) {
  constexpr bool is_small = !std::is_same_v<T, Stored>;
  const auto store = [&](T value) -> Stored { return is_small ? format.encode(value) : value; };
  const auto load = [&](Stored stored) -> T {
    return is_small ? static_cast<T>(format.decode(stored)) : stored;
  };
  const auto round = [&](T value) { return load(store(value)); };
  const T ranks = inputs.size();
  const bool scales_terms = op == XRUN_AVG && std::is_floating_point_v<T>;
  std::string output = inputs[0];
  for (size_t at = 0; at < output.size(); at += sizeof(Stored)) {
    T total{};
    for (const std::string& input : inputs) {
      T value = load(elements::read_as<Stored>(input.data() + at));
      if (scales_terms) value = round(value * round(1 / ranks));
      total = &input == inputs.data() ? value : round(combine(op, total, value));
    }
    const Stored result = store(op == XRUN_AVG && !scales_terms ? total / ranks : total);
    std::memcpy(output.data() + at, &result, sizeof result);
  }
  return output;
}

std::string compute(const Request& request, const Buffers& inputs) {
  if (request.collective == Collective::broadcast) return inputs[request.root];
  if (request.collective == Collective::allgather) {
    std::string all;
    for (const std::string& input : inputs) all += input;
    return all;
  }
  switch (request.dtype) {
    case XRUN_F16: return reduce_as<float, uint16_t>(inputs, request.op, elements::f16);
    case XRUN_BF16: return reduce_as<float, uint16_t>(inputs, request.op, elements::bf16);
    case XRUN_F32: return reduce_as<float>(inputs, request.op);
    case XRUN_F64: return reduce_as<double>(inputs, request.op);
    case XRUN_I32: return reduce_as<int32_t>(inputs, request.op);
    case XRUN_I64: return reduce_as<int64_t>(inputs, request.op);
    case XRUN_I8: return reduce_as<int8_t>(inputs, request.op);
    default: return reduce_as<uint8_t>(inputs, request.op);
  }
}

Verdict judge(const std::vector<Member>& members) {
  Verdict verdict{};
  for (int rank = 0; rank < std::ssize(members); ++rank) {
    const Hello& hello = members[rank].hello;
    if (hello.rank != rank || hello.ranks != std::ssize(members))
      return {"mismatch in ranks or their count"};
    for (int other = 0; other < rank; ++other) {
      const Hello& earlier = members[other].hello;
      if (std::strcmp(hello.host, earlier.host) != 0 ||
          std::strcmp(hello.bus_id, earlier.bus_id) != 0)
        continue;
      std::snprintf(verdict.refusal, sizeof verdict.refusal,
                    "Duplicate GPU detected : rank %d and rank %d both on CUDA device %s", other,
                    rank, hello.bus_id);
    }
  }
  return verdict;
}

// The hub's own process hears last, since it may exit as soon as it has.
template <typename Answer>
void answer_all(const std::vector<Member>& members, const Answer& answer) {
  for (const bool own : {false, true}) {
    for (const Member& member : members) {
      if ((member.hello.process == this_process()) == own) answer(member);
    }
  }
}

bool serve_collective(const std::vector<Member>& members) {
  const int ranks = std::ssize(members);
  Request first{};
  Buffers inputs;
  for (const auto& [socket, hello] : members) {
    Request request{};
    if (!receive_all(socket, &request, sizeof request)) return false;
    if (inputs.empty()) first = request;
    std::string& input = inputs.emplace_back(request.input_size(hello.rank, ranks), '\0');
    if (request != first || !receive_all(socket, input.data(), input.size())) return false;
  }
  const std::string result = compute(first, inputs);
  answer_all(members, [&](const Member& member) {
    const size_t size = first.output_size(member.hello.rank, ranks);
    const size_t stride = first.collective == Collective::reduce_scatter ? size : 0;
    send_all(member.socket, result.data() + member.hello.rank * stride, size);
  });
  return true;
}

void serve(int listener, uint64_t magic, Hub purpose) {
  std::vector<Member> members;
  while (members.empty() || std::ssize(members) < members[0].hello.ranks) {
    Member member{accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)};
    if (receive_all(member.socket, &member.hello, sizeof member.hello) &&
        member.hello.magic == magic) {
      send_promptly(member.socket);
      const auto later = std::find_if(members.begin(), members.end(), [&](const Member& other) {
        return other.hello.rank > member.hello.rank;
      });
      members.insert(later, member);
    } else {
      close(member.socket);
    }
  }
  close(listener);
  const Verdict verdict = judge(members);
  answer_all(members,
             [&](const Member& member) { send_all(member.socket, &verdict, sizeof verdict); });
  if (!verdict.refusal[0] && purpose == for_transfers) return serve_transfers(members);
  while (!verdict.refusal[0] && serve_collective(members)) {
  }
  for (const Member& member : members) close(member.socket);  // ranks take this as a hang
}

template <typename Byte, typename Transfer>
bool transfer_all(Byte* bytes, size_t size, const Transfer& transfer) {
  while (size > 0) {
    const ssize_t moved = transfer(bytes, size);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    bytes += moved;
    size -= moved;
  }
  return true;
}

}  // namespace

size_t Request::input_size(int rank, int ranks) const {
  if (collective == Collective::broadcast && rank != root) return 0;
  return count * elements::width(dtype) * (collective == Collective::reduce_scatter ? ranks : 1);
}

size_t Request::output_size(int rank, int ranks) const {
  if (collective == Collective::reduce && rank != root) return 0;
  return count * elements::width(dtype) * (collective == Collective::allgather ? ranks : 1);
}

const std::optional<Address>& chosen_interface() {
  static const auto choice = [] {
    const char* setting = std::getenv("NCCL_SOCKET_IFNAME");
    if (setting && *setting) return first_interface(setting);
    const auto outward = first_interface("^docker,lo,virbr");
    return outward ? outward : first_interface("lo");
  }();
  return choice;
}

uint64_t this_process() {
  static const uint64_t number = random_number();
  return number;
}

std::optional<HubId> start_hub(Address address, Hub purpose) {
  HubId id{random_number(), address.size};
  auto* name = reinterpret_cast<sockaddr*>(&address.socket);
  const int listener = socket(name->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (bind(listener, name, address.size) != 0 || listen(listener, SOMAXCONN) != 0 ||
      getsockname(listener, name, &address.size) != 0) {
    close(listener);
    return std::nullopt;
  }
  std::memcpy(id.address, name, address.size);
  std::thread(serve, listener, id.magic, purpose).detach();
  return id;
}

bool send_all(int socket, const void* bytes, size_t size) {
  return transfer_all(static_cast<const char*>(bytes), size, [&](const char* at, size_t left) {
    return send(socket, at, left, MSG_NOSIGNAL);
  });
}

bool receive_all(int socket, void* bytes, size_t size) {
  return transfer_all(static_cast<char*>(bytes), size,
                      [&](char* at, size_t left) { return recv(socket, at, left, 0); });
}

void send_promptly(int socket) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

}  // namespace stand_in
