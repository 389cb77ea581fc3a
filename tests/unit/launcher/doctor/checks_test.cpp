#include "launcher/doctor/remedies.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/doctor/examined_hosts.hpp"

using namespace xrun;

TEST_CASE("hosts that fail alike share a check, and a lone one keeps its name") {
  ExaminedHosts hosts("-H n1,n2,n3,n4");
  hosts.found.hosts[0].job = {true, {{"n1 cannot reach head port 4001 (n10)", Cause::unreachable}}};
  hosts.found.hosts[1].job = {true, {{"n2 cannot reach head port 4002 (n10)", Cause::unreachable}}};
  hosts.found.hosts[2].job = {true, {{"n3 refuses port 22", Cause::host_down}}};
  const auto checks = hosts.checks(doctor::Topic::agents);
  REQUIRE(checks.size() == 3);
  CHECK(checks[0].message == "HOST cannot reach head (n10)");
  CHECK(checks[0].nodes == std::vector{0, 1});
  CHECK(checks[1].message == "n3 refuses port 22");
  CHECK(checks[2].verdict == doctor::Verdict::ok);
  CHECK(!doctor::job_can_run(checks));
}

TEST_CASE("a remedy follows the last known cause, whatever the words") {
  const auto remedy = [](std::vector<Diagnostic> messages) {
    ExaminedHosts hosts("-H a");
    hosts.found.hosts[0].job = {true, std::move(messages)};
    return hosts.checks(doctor::Topic::agents).at(0).remedy;
  };
  CHECK_THAT(remedy({{"cannot reach NCCL", Cause::host_key}}), Mentions("known_hosts"));
  CHECK_THAT(remedy({{"cannot reach NCCL", Cause::other}}), Mentions("with -v"));
  CHECK_THAT(remedy({{"", Cause::gpus_shared}, {"", Cause::no_directory}, {"", Cause::rank_ended}}),
             Mentions("--wdir"));
}

TEST_CASE("a host whose library differs from most gets the warning") {
  ExaminedHosts hosts("-H a,b,c");
  for (const int node : {0, 1, 2}) {
    hosts.add(node, doctor::Description{doctor::Probe::nccl, node == 0 ? "2.19" : "2.27"});
  }
  hosts.add(2, doctor::ProbeFailure{doctor::Probe::ucx, "", "crashed"});
  const auto checks = hosts.checks(doctor::Topic::libraries);
  REQUIRE(checks.size() == 3);
  CHECK(checks[0].message == "NCCL: 2.19, which differs from other hosts");
  CHECK(checks[1].nodes == std::vector{1, 2});
  CHECK(checks[2].message == "UCX: crashed");
  CHECK(doctor::job_can_run(checks));
}

TEST_CASE("a host that none can reach is one failure") {
  ExaminedHosts hosts("-H n[1-3]");
  hosts.call(0, 1, "10.0.0.2");
  hosts.call(0, 2, "10.0.0.3", "no answer");
  hosts.call(1, 2, "10.0.0.3", "no answer");
  const auto checks = hosts.checks(doctor::Topic::reach);
  REQUIRE(checks.size() == 2);
  CHECK_THAT(checks[0].message, Mentions("1 of 3 connections work"));
  CHECK(checks[1].message == "n[1-2] cannot reach n3 (such as 10.0.0.3: no answer)");
  CHECK_THAT(checks[1].remedy, Mentions("--port-range"));
}

TEST_CASE("RDMA needs more locked memory") {
  ExaminedHosts hosts("-H a,b");
  for (const int node : {0, 1}) hosts.add(node, doctor::Limits{64 << 20, doctor::unlimited});
  hosts.add(1, doctor::RdmaDevice{"mlx5_0"});
  const auto checks = hosts.checks(doctor::Topic::limits);
  REQUIRE(checks.size() == 3);
  CHECK(checks[0].verdict == doctor::Verdict::ok);
  CHECK(checks[1].message == "open files (ulimit -n): unlimited");
  CHECK(checks[2].verdict == doctor::Verdict::warning);
  CHECK(checks[2].nodes == std::vector{1});
}

TEST_CASE("a GPU that is down fails the job only if all are needed") {
  const auto verdict = [](const std::string& words) {
    ExaminedHosts hosts(words);
    hosts.add(0, doctor::GpuCount{doctor::GpuCount::Kind::in_nvml, 2});
    hosts.add(0, doctor::GpuFault{doctor::GpuFault::Kind::down, "GPU 1 has failed"});
    return hosts.checks(doctor::Topic::gpus).at(0).verdict;
  };
  CHECK(verdict("-H a:2") == doctor::Verdict::failure);
  CHECK(verdict("-H a:1") == doctor::Verdict::warning);
  CHECK(verdict("-H a:2 --gpu-bind none") == doctor::Verdict::warning);
}

TEST_CASE("a program's facts are not taken for another's") {
  using Kind = doctor::ProgramFact::Kind;
  ExaminedHosts hosts("-H a");
  hosts.found.programs = {"env"};
  hosts.add(0, doctor::ProgramFact{Kind::dynamic_program, "env"});
  hosts.add(0, doctor::ProgramFact{Kind::followed, "solver"});
  hosts.add(0, doctor::ProgramFact{Kind::library_missing, "solver", "", "libmpi.so"});
  hosts.add(0, doctor::ProgramFact{Kind::dynamic_program, "solver"});
  const auto checks = hosts.checks(doctor::Topic::program);
  REQUIRE(checks.size() == 2);
  CHECK_THAT(checks[0].message, Mentions("env links no MPI"));
  CHECK(checks[1].message == "solver cannot find libmpi.so");
}

TEST_CASE("the allreduce needs a timing, and its notices do not repeat a GPU's fault") {
  ExaminedHosts hosts("-H a");
  hosts.found.allreduce_nodes = {0};
  CHECK(hosts.checks(doctor::Topic::allreduce).at(0).message == "ended without a report");

  hosts.add(0, doctor::Timing{doctor::Timing::Kind::host, 8 << 20, 4'194'304, 3000});
  CHECK(hosts.checks(doctor::Topic::allreduce).at(0).message ==
        "host memory, 1 rank: right sums; 8 MiB at 2 GB/s, 4 bytes in 3 us");
  hosts.found.allreduce_job.messages = {{"lost", Cause::gpu_fault}, {"shared", Cause::gpus_shared}};
  CHECK(hosts.checks(doctor::Topic::job).size() == 2);
  hosts.add(0, doctor::GpuFault{doctor::GpuFault::Kind::beside_job, "lost", "reset it"});
  const auto notices = hosts.checks(doctor::Topic::job);
  REQUIRE(notices.size() == 1);
  CHECK(notices[0].remedy == doctor::remedy_for(Cause::gpus_shared));
}
