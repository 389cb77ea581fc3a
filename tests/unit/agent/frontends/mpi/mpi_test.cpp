#include <filesystem>
#include <fstream>
#include <random>

#include "agent/frontends/mpi/caller.hpp"
#include "agent/frontends/mpi/inherited_variables.hpp"
#include "agent/frontends/mpi/mpi_variables.hpp"
#include "agent/frontends/mpi/pmi2.hpp"
#include "common/os/random.hpp"
#include "unit/catch.hpp"

using namespace xrun;
using namespace std::string_literals;
namespace fs = std::filesystem;

namespace {

struct Conversation {
  Conversation() {
    store.merge({{"theirs", "7"}});
    session.leave_barrier();
  }

  std::string ask(std::string_view bytes) {
    session.feed(bytes);
    return std::exchange(replies, {});
  }

  FencedStore store;
  Entries offered;
  std::string replies;
  int abort_code = 0;
  SpawnRequest spawned;
  NameRequest asked;
  Pmi1Session session{
      {.rank = 2, .size = 4, .program = 1, .store_name = "store"},
      store,
      {.reply = [this](const std::string& text) { replies += text; },
       .enter_barrier = [this](Entries entries) { offered = std::move(entries); },
       .abort = [this](int code) { abort_code = code; },
       .spawn = [this](SpawnRequest request) { spawned = std::move(request); },
       .finalize = [] {},
       .ask_root = [this](const Frame& frame) { asked = decode<NameRequest>(frame); }}};
};

// A host whose files are all in a scratch folder, with a stand-in for sysfs.
struct Defaults {
  ~Defaults() { fs::remove_all(root); }

  void write(const fs::path& name, const std::string& text) const {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }

  Environment given(Environment environment) const {
    environment["HOME"] = environment["OPAL_PREFIX"] = root;
    std::vector<RankPlan> plans{{.process = {.environment = std::move(environment)}}};
    add_mpi_defaults(host, plans);
    return plans[0].process.environment;
  }

  fs::path root = fs::temp_directory_path() / ("xrun-test-" + random_hex(12));
  MpiHost host{.interface = "eth1", .rdma_devices = root / "infiniband"};
};

const std::string tcp_include = "OMPI_MCA_btl_tcp_if_include";

}  // namespace

TEST_CASE_METHOD(Conversation, "PMI-1 requests may come in any pieces, and wait out a barrier") {
  CHECK(ask("cmd=put kvsname=store key=mine val").empty());
  CHECK(ask("ue=a b key=c\ncmd=barrier_in\ncmd=get kvsname=store key=theirs\n") ==
        "cmd=put_result rc=0 msg=success\n");
  CHECK(offered == Entries{{"mine", "a b key=c"}});
  session.leave_barrier();
  CHECK(ask("") == "cmd=barrier_out\ncmd=get_result rc=0 msg=success value=7\n");
  CHECK_THAT(ask("cmd=get key=none\n"), Mentions("rc=-1"));
  ask("cmd=abort exitcode=-3 message=exitcode=5\n");
  CHECK(abort_code == -3);
}

TEST_CASE_METHOD(Conversation, "PMI-1 input that is unknown or past a limit is refused") {
  const std::string bad =
      GENERATE("cmd=dance\n"s, "dance\n"s, "cmd=init pmi_version=2\n"s, std::string(5000, 'x'),
               "cmd=get key=" + std::string(5000, 'x') + "\n", "cmd=put value=1\n"s,
               "cmd=put key=k value=" + std::string(1025, 'x') + "\n");
  CHECK_THROWS_AS(session.feed(bad), ProtocolError);
}

TEST_CASE_METHOD(Conversation,
                 "a PMI-1 spawn of two commands is one request, and waits its answer") {
  CHECK(ask("mcmd=spawn\nnprocs=2\nexecname=python\ntotspawns=2\nspawnssofar=1\nargcnt=2\narg1=-c\n"
            "arg2=a = 1\nb=2\npreput_num=1\npreput_key_0=port\npreput_val_0=tag#0\nendcmd\n"
            "mcmd=spawn\nnprocs=1\nexecname=./b\ntotspawns=2\nspawnssofar=2\ninfo_num=1\n"
            "info_key_0=wdir\ninfo_val_0=/my files\nendcmd\ncmd=get_appnum\n")
            .empty());
  REQUIRE(spawned.commands.size() == 2);
  CHECK(spawned.commands[0].argv == std::vector<std::string>{"python", "-c", "a = 1\nb=2"});
  CHECK(spawned.commands[1].info == Entries{{"wdir", "/my files"}});
  CHECK(spawned.for_children == Entries{{"port", "tag#0"}});
  session.take_reply({});
  CHECK(ask("") == "cmd=spawn_result rc=0\ncmd=appnum appnum=1\n");
}

TEST_CASE_METHOD(Conversation, "a PMI-1 spawn that lacks what it announces is refused") {
  const std::string field = GENERATE("argcnt=1", "nprocs=many", "info_num=2000000000");
  CHECK_THROWS_AS(ask("mcmd=spawn\nexecname=a\n" + field + "\nendcmd\n"), ProtocolError);
}

TEST_CASE_METHOD(Conversation, "a published name may have spaces") {
  ask("cmd=publish_name service=my server port=tag#1\n");
  CHECK(asked.name == "my server");
  CHECK(asked.value == "tag#1");
  session.take_reply({.outcome = MpiReply::Outcome::exists});
  CHECK_THAT(ask(""), Mentions("cmd=publish_result rc=1"));
}

TEST_CASE("a PMI-2 message keeps its semicolons, and is read only when it is whole") {
  const Pmi2Message::Fields fields{{"cmd", "kvs-put"}, {"value", "a;b=;"}, {"key", "k"}};
  const std::string bytes = Pmi2Message::write(fields);
  CHECK(bytes == "32    cmd=kvs-put;value=a;;b=;;;key=k;");
  for (size_t size = 0; size < bytes.size(); ++size)
    CHECK_FALSE(Pmi2Message::read(bytes.substr(0, size)));
  CHECK(Pmi2Message::read(bytes + "more").value_or(Pmi2Message{}).fields == fields);
  CHECK_THROWS_AS(Pmi2Message::read("cmd=kvs-fence;"), ProtocolError);
}

TEST_CASE("a PMI-2 rank waits for one attribute at a time, and its key has a limit") {
  FencedStore store;
  NodeAttributes attributes;
  std::string reply;
  Pmi2Session session({}, store, attributes,
                      {.reply = [&](const std::string& text) { reply = text; }});
  session.leave_barrier();
  session.feed("greeting\n");
  const auto await = [&](const std::string& key) {
    session.feed(Pmi2Message::write(
        {{"cmd", "info-getnodeattr"}, {"thrid", "7"}, {"key", key}, {"wait", "TRUE"}}));
  };
  SECTION("the answer goes to the thread that waits") {
    await("a");
    session.feed(Pmi2Message::write({{"cmd", "info-putnodeattr"}, {"key", "a"}, {"value", "1"}}));
    CHECK_THAT(reply, Mentions("cmd=info-getnodeattr-response;thrid=7;found=TRUE;value=1;"));
    CHECK(attributes.waiting.empty());
  }
  SECTION("a second wait") {
    await("a");
    CHECK_THROWS_WITH(await("b"), Mentions("one attribute at a time"));
  }
  SECTION("a long key") { CHECK_THROWS_WITH(await(std::string(65, 'k')), Mentions("64 bytes")); }
}

TEST_CASE("jumbled PMI-1 words are answered in whole lines or refused") {
  const std::vector<std::string> words{"cmd=",   "put", "get", "abort", "barrier_in", "key=",
                                       "value=", " ",   "\n",  "=",     "\0"s,        "exitcode=9"};
  std::mt19937 random(1);
  int answered = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = "cmd=";
    for (int i = 0; i < 6; ++i) bytes += words[random() % words.size()];
    try {
      answered += Conversation().ask(bytes + "\n").ends_with('\n') ? 1 : 0;
    } catch (const ProtocolError&) {
      continue;
    }
  }
  CHECK(answered > 0);
}

TEST_CASE("the process mapping is in full, or else one round, or else left out") {
  CHECK(pmi1_process_mapping(RankMap({0, 0, 1, 1})) == "(vector,(0,2,2))");
  CHECK(pmi1_process_mapping(RankMap({0, 1, 0, 1})) == "(vector,(0,2,1),(0,2,1))");
  std::vector<int> many_rounds(400);
  for (int rank = 0; rank < 400; ++rank) many_rounds[rank] = rank % 2;
  CHECK_FALSE(pmi1_mapping_fits_in_full(RankMap(many_rounds).blocks()));
  CHECK(pmi1_process_mapping(RankMap(many_rounds)) == "(vector,(0,2,1))");
  CHECK(pmi1_process_mapping(RankMap({0, 0, 0, 1})) == "(vector,(0,1,3),(1,1,1))");
  std::vector<int> ragged;
  for (int node = 0; node < 300; ++node) ragged.insert(ragged.end(), 1 + node % 2, node);
  CHECK(pmi1_process_mapping(RankMap(ragged)).empty());
}

TEST_CASE("an empty barrier is MPI_Finalize's, unless it closes a broadcast") {
  FinalizeBarrier barrier;
  barrier.passed({{"-bcast-1-0", "segment"}});
  barrier.passed({});
  CHECK_FALSE(barrier.is_latest());
  barrier.passed({{"-allgather-1-0", "address"}});
  CHECK_FALSE(barrier.is_latest());
  barrier.passed({});
  CHECK(barrier.is_latest());
}

TEST_CASE_METHOD(Conversation, "a barrier stands for finalize only as a newer MPICH's last word") {
  const bool is_newer = GENERATE(false, true);
  if (is_newer) ask("cmd=get key=PMI_mpi_memory_alloc_kinds\n");
  ask("cmd=barrier_in\n");
  CHECK_FALSE(session.may_have_finalized());
  session.leave_barrier();
  CHECK(session.may_have_finalized() == is_newer);
  ask("cmd=get key=theirs\n");
  CHECK_FALSE(session.may_have_finalized());
}

TEST_CASE("other launchers' variables go, and the user's tuning stays") {
  Environment tuning;
  for (const char* name : {"I_MPI_FABRICS", "I_MPI_PIN_DOMAIN", "MV2_USE_CUDA", "MPIRUN_OPTIONS",
                           "OMPI_MCA_pmix_base_async_modex", "OMPI_MCA_mpi_oversubscribe",
                           "PMIX_MCA_pmix_client_base_verbose", "PMI_DEBUG"}) {
    tuning[name] = "1";
  }
  Environment given = tuning;
  for (const char* name : {"I_MPI_PMI_LIBRARY", "I_MPI_PIN_MAPPING", "I_MPI_INFO_LCPU", "PMI_FD",
                           "MV2_COMM_WORLD_LOCAL_RANK", "MPIRUN_RANK", "OMPI_UNIVERSE_SIZE",
                           "MPIR_CVAR_CH3_INTERFACE_HOSTNAME"}) {
    given[name] = "1";
  }
  forget_other_mpi_launchers(given, 2);
  CHECK(given == tuning);

  given = {{"OMPI_MCA_orte_launch", "1"},
           {"OMPI_MCA_mpi_oversubscribe", "0"},
           {"MPICH_INTERFACE_HOSTNAME", "127.0.0.1"}};
  forget_other_mpi_launchers(given, 1);
  CHECK(given == Environment{{"MPICH_INTERFACE_HOSTNAME", "127.0.0.1"}});
}

TEST_CASE("a caller is known by its first bytes") {
  const std::string handshake = "\xff\xff\xff\xffnative\0world\0\0\0\1\2"s;
  for (size_t size = 0; size < handshake.size(); ++size) {
    CHECK_FALSE(identify_caller(handshake.substr(0, size), "world"));
  }
  const Caller pmix = identify_caller(handshake, "world").value_or(Caller{});
  CHECK((pmix.protocol == MpiProtocol::pmix && pmix.rank == 258));
  CHECK(identify_caller("cmd=initack pmiid=3\n", "world").value_or(Caller{}).rank == 3);
  CHECK_THROWS_AS(identify_caller("cmd=initack pmiid=-1\n", "world"), ProtocolError);
  CHECK_THROWS_AS(identify_caller(std::string(4096, 'x'), "world"), ProtocolError);
}

TEST_CASE_METHOD(Defaults, "UCX is given the proved interface and every RDMA port that is up") {
  CHECK(given({})["UCX_NET_DEVICES"] == "eth1");
  write("infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
  write("infiniband/mlx5_0/ports/2/state", "1: DOWN\n");
  write("infiniband/mlx5_1/ports/1/state", "4: ACTIVE\n");
  CHECK(given({})["UCX_NET_DEVICES"] == "mlx5_0:1,mlx5_1:1,eth1");
  write("infiniband/odd/no_ports", "");
  CHECK_FALSE(given({}).contains("UCX_NET_DEVICES"));
}

TEST_CASE_METHOD(Defaults, "the user's choice of interface stands, wherever it was made") {
  write("etc/openmpi-mca-params.conf", "# btl_tcp_if_include = eth9\n");
  CHECK(given({})[tcp_include] == "eth1");
  CHECK(given({{tcp_include, "eth7"}})[tcp_include] == "eth7");
  CHECK_FALSE(given({{"OMPI_MCA_btl_tcp_if_exclude", "lo"}}).contains(tcp_include));
  write(GENERATE(".openmpi/mca-params.conf", "etc/openmpi-mca-params.conf"),
        GENERATE("pml=ob1\r\n btl_tcp_if_exclude = lo\r\n", "--mca btl_tcp_if_include eth7"));
  CHECK_FALSE(given({}).contains(tcp_include));
}

TEST_CASE_METHOD(Defaults, "an outer xrun's choices are not taken for the user's") {
  host.oversubscribed = true;
  Environment outer = given({});
  REQUIRE(outer["OMPI_MCA_mpi_yield_when_idle"] == "1");
  outer["FI_TCP_IFACE"] = "changed";
  host = {.interface = "eth2"};
  Environment inner = given(outer);
  CHECK(inner[tcp_include] == "eth2");
  CHECK(inner["FI_TCP_IFACE"] == "changed");
  CHECK_FALSE(inner.contains("OMPI_MCA_mpi_yield_when_idle"));
}
