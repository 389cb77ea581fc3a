// The last rank leaves while the others need it in a part; each prints what its call gave.
// usage: desert exit|finalize|finalize-world first|later CALL
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <vector>
#include <xrun/xrun.hpp>

namespace {

// Makes every connection that the calls below use.
void connect(xrun::Communicator& comm) {
  std::vector<float> in(comm.size());
  std::vector<float> out(comm.size());
  comm.alltoall(in, out);
  const xrun::Group group = comm.group();
  for (int peer = 0; peer < comm.size(); ++peer) {
    if (peer == comm.rank()) continue;
    comm.send(std::span(&in[peer], 1), peer);
    comm.recv(std::span(&out[peer], 1), peer);
  }
}

void call(const std::string& name, xrun::Communicator& comm, int deserter) {
  std::vector<float> in(comm.size());
  std::vector<float> out(comm.size());
  int source = 0;
  const std::map<std::string, std::function<void()>> calls = {
      {"allreduce", [&] { comm.allreduce(in); }},
      {"alltoall", [&] { comm.alltoall(in, out); }},
      {"split", [&] { comm.split(0); }},
      {"ireduce", [&] { comm.ireduce(in, out, deserter).wait(); }},
      {"send", [&] { comm.send(std::vector<float>(4 << 20), deserter); }},
      {"recv", [&] { comm.recv(out, deserter); }},
      {"recv_any", [&] { comm.recv_any(out, source); }},
      {"poll", [&] {
         xrun::Request request = comm.irecv(out, deserter);
         while (!request.done()) usleep(5000);
         request.wait();
       }}};
  calls.at(name)();
}

void play(const std::string& how, const std::string& when, const std::string& name) {
  xrun::Communicator world;
  const bool deserts = world.rank() == world.size() - 1;
  // The deserter leads its node in the part, and does not in the world.
  xrun::Communicator part = *world.split(0, -world.rank());
  const bool in_world = how == "finalize-world";
  xrun::Communicator& deserted = in_world ? world : part;
  if (when == "later") connect(deserted);
  if (!deserts) return call(name, deserted, in_world ? world.size() - 1 : 0);
  if (how == "exit") _exit(0);
  { const xrun::Communicator finalized = std::move(deserted); }
  // It lives on, and gets the same error.
  (in_world ? part : world).barrier();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  std::signal(SIGTERM, SIG_IGN);  // so that each rank lives to say its piece
  try {
    play(argv[1], argv[2], argv[3]);
  } catch (const xrun::Error& error) {
    std::printf("status %d: %s\n", error.status(), error.what());
    return 9;
  }
}
