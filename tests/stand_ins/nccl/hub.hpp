// The stand-in's network: a star. The hub is a thread of the process that made the unique id, and
// does all the arithmetic.
#pragma once

#include <sys/socket.h>
#include <xrun/xrun.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace stand_in {

struct Address {
  sockaddr_storage socket;
  socklen_t size;
};

struct HubId {
  uint64_t magic;
  socklen_t address_size;
  alignas(sockaddr) char address[28];
};

struct Hello {
  uint64_t magic;
  uint64_t process;
  int rank;
  int ranks;
  char host[256];
  char bus_id[16];
};

struct Member {
  int socket;
  Hello hello;
};

// Empty text admits the rank.
struct Verdict {
  char refusal[256];
};

enum class Collective { allreduce, broadcast, allgather, reduce_scatter, reduce };

// The input follows it, and the hub answers with the output.
struct Request {
  Collective collective;
  xrun_dtype dtype;
  xrun_op op;
  int root;
  size_t count;

  size_t input_size(int rank, int ranks) const;
  size_t output_size(int rank, int ranks) const;
  bool operator==(const Request&) const = default;
};

// A rank gives their number and then each, a send with its data. The hub answers with the data of
// the receives, and with one more byte once all the sends have been received.
struct Transfer {
  bool is_send;
  int peer;
  size_t size;
};

// On threads of its own, which close the sockets.
void serve_transfers(const std::vector<Member>& members);

// By NCCL_SOCKET_IFNAME. Like NCCL's, the choice is made once for each process.
const std::optional<Address>& chosen_interface();
uint64_t this_process();
// One hub serves the collectives on streams, and one the sends and receives. At the third, hosts
// meet to connect an algorithm or to split.
enum Hub { for_collectives, for_transfers, for_hosts };
std::optional<HubId> start_hub(Address address, Hub purpose);

bool send_all(int socket, const void* bytes, size_t size);
bool receive_all(int socket, void* bytes, size_t size);
void send_promptly(int socket);

}  // namespace stand_in
