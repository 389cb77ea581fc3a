#include "scheduler_adapters/sge/listing.hpp"
#include "scheduler_adapters/slurm/listing.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("only numbers reach a scheduler's command as a job's name") {
  CHECK(split_slurm_job_name("123_4").value().task == "4");
  CHECK(split_slurm_job_name("123+0").value().job == "123");
  CHECK(split_sge_job_name("123.4").value().task == "4");
  for (const char* name : {"", "_", "0", "-1", "1_", "1_2_3", "1,2", "1 ", "1;id", "1_[1-2]", "1.2",
                           "99999999999", "1\n"}) {
    CHECK(!split_slurm_job_name(name));
  }
}

TEST_CASE("xrun is looked for in the user's steps, and not in its own") {
  ListedJob job{.likely_hosts = {"n2"}, .host_outside = "n2"};
  add_hosts_of_steps("7.0|n[1-9]|xrun-agent\n7.1|n[1-3]|bash\n7.extern|n[1-9]|extern\n7.2|n5|a|b\n",
                     job);
  CHECK(job.likely_hosts == std::vector<std::string>{"n2", "n1", "n5"});
  CHECK(job.other_hosts == std::vector<std::string>{"n3"});
  CHECK(job.host_outside.empty());
}

TEST_CASE("an SGE array's tasks are told apart") {
  const auto entry = [](const std::string& state, const std::string& queue,
                        const std::string& tasks) {
    return "<job_list><JB_job_number>2</JB_job_number><state>" + state + "</state><queue_name>" +
           queue + "</queue_name><tasks>" + tasks + "</tasks></job_list>";
  };
  const std::string one =
      entry("S", "q@a", "1") + entry("r", "q@b.example", "2") + entry("qw", "", "5-9:2,12");
  using State = ListedJob::State;
  const ListedJob only = find_in_qstat(one, {"2"}).value();
  CHECK(only.likely_hosts == std::vector<std::string>{"b.example"});
  CHECK(only.variables == Environment{{"JOB_ID", "2"}, {"SGE_TASK_ID", "2"}});
  CHECK(find_in_qstat(one, {"2", "1"}).value().state == State::suspended);
  CHECK(find_in_qstat(one, {"2", "12"}).value().state == State::pending);
  CHECK(!find_in_qstat(one, {"2", "6"}));
  CHECK(!find_in_qstat(one, {"22"}));
  CHECK(find_in_qstat(one + entry("r", "q@c", "3"), {"2"}).value().detail == "2.2, 2.3");
}
