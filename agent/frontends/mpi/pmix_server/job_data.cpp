#include "agent/frontends/mpi/pmix_server/job_data.hpp"

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string list_ranks(std::span<const int> ranks) {
  std::vector<std::string> numbers;
  for (const int rank : ranks) numbers.push_back(std::to_string(rank));
  return join(numbers, ",");
}

// Where only some of these are given, the library derives none of the rest.
PmixInfos describe_rank(const PmixJob& job, const RankMap& map, int rank, int program, int leader) {
  PmixInfos infos;
  infos.add_rank(PMIX_RANK, rank);
  infos.add_rank(PMIX_GLOBAL_RANK, rank);
  infos.add_count(PMIX_APPNUM, program);
  infos.add_rank(PMIX_APP_RANK, rank - leader);
  infos.add_short(PMIX_LOCAL_RANK, job.apart ? 0 : map.local_rank(rank));
  infos.add_short(PMIX_NODE_RANK, map.local_rank(rank));
  infos.add_count(PMIX_NODEID, map.node_of(rank));
  infos.add_text(PMIX_HOSTNAME, job.hosts[map.node_of(rank)]);
  if (map.node_of(rank) != job.node || job.bindings.empty()) return infos;
  // Open MPI compares these to tell which ranks share a socket, a NUMA node or a cache.
  const PmixBinding& binding = job.bindings.at(map.local_rank(rank));
  if (binding.locality.empty()) return infos;
  infos.add_text(PMIX_CPUSET, binding.cpus);
  infos.add_text(PMIX_LOCALITY_STRING, binding.locality);
  return infos;
}

PmixInfos describe_node(const PmixJob& job, const RankMap& map, int node) {
  PmixInfos infos;
  infos.add_count(PMIX_NODEID, node);
  infos.add_text(PMIX_HOSTNAME, job.hosts[node]);
  infos.add_count(PMIX_NODE_SIZE, map.local_size(node));
  infos.add_count(PMIX_LOCAL_SIZE, job.apart ? 1 : map.local_size(node));
  if (job.apart) return infos;
  infos.add_text(PMIX_LOCAL_PEERS, list_ranks(map.ranks_on(node)));
  infos.add_rank(PMIX_LOCALLDR, map.ranks_on(node).front());
  return infos;
}

}  // namespace

decltype(pmix_value_t::data)& PmixInfos::add(const char* key, pmix_data_type_t type) {
  pmix_info_t& info = infos_.emplace_back();
  std::string_view(key).copy(info.key, PMIX_MAX_KEYLEN);
  info.value.type = type;
  return info.value.data;
}

void PmixInfos::add_text(const char* key, std::string value) {
  const auto text = std::make_shared<std::string>(std::move(value));
  add(key, PMIX_STRING).string = text->data();
  owned_.push_back(text);
}

void PmixInfos::add_array(const char* key, PmixInfos items) {
  const auto array = std::make_shared<pmix_data_array_t>(
      pmix_data_array_t{.type = PMIX_INFO, .size = items.size(), .array = items.data()});
  add(key, PMIX_DATA_ARRAY).darray = array.get();
  owned_.push_back(array);
  owned_.push_back(std::make_shared<PmixInfos>(std::move(items)));
}

PmixInfos describe_to_pmix(const PmixJob& job, const RankMap& map, const std::string& folder) {
  PmixInfos infos;
  for (const char* key : {PMIX_JOB_SIZE, PMIX_UNIV_SIZE, PMIX_MAX_PROCS}) {
    infos.add_count(key, map.size());
  }
  infos.add_text(PMIX_JOBID, job.world_name);
  infos.add_count(PMIX_JOB_NUM_APPS, static_cast<int>(job.programs.size()));
  infos.add_count(PMIX_NUM_NODES, map.nodes());
  infos.add_text(PMIX_NODE_LIST, join(job.hosts, ","));
  infos.add_text(PMIX_TMPDIR, folder);
  infos.add_text(PMIX_NSDIR, folder + "/job");
  infos.add_flag(PMIX_TDIR_RMCLEAN, true);
  for (int node = 0; node < map.nodes(); ++node) {
    infos.add_array(PMIX_NODE_INFO_ARRAY, describe_node(job, map, node));
  }
  int leader = 0;
  for (int program = 0; program < std::ssize(job.programs); ++program) {
    const int size = job.programs[program].ranks;
    PmixInfos app;
    app.add_count(PMIX_APPNUM, program);
    app.add_count(PMIX_APP_SIZE, size);
    app.add_rank(PMIX_APPLDR, leader);
    app.add_text(PMIX_APP_ARGV, join(job.programs[program].argv, " "));
    infos.add_array(PMIX_APP_INFO_ARRAY, std::move(app));
    for (int rank = leader; rank < leader + size; ++rank) {
      infos.add_array(PMIX_PROC_DATA, describe_rank(job, map, rank, program, leader));
    }
    leader += size;
  }
  return infos;
}

}  // namespace xrun
