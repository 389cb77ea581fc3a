#include "agent/frontends/mpi/pmix_server/job_data.hpp"

#include <cstdlib>
#include <new>

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string list_ranks(std::span<const int> ranks) {
  std::vector<std::string> numbers;
  for (const int rank : ranks) numbers.push_back(std::to_string(rank));
  return join(numbers, ",");
}

// A world, as one of the job's servers sees it.
struct View {
  const PmixJob& job;
  const WorldLayout& world;
  RankMap map = RankMap::from_blocks(world.rank_map);

  bool is_own() const { return world.spawn == job.world.spawn; }
};

// Where only some of these are given, the library derives none of the rest.
PmixInfos describe_rank(const View& view, int rank, int program, int leader) {
  const auto& [job, world, map] = view;
  const int local_rank = map.local_rank(rank);
  const bool is_here = view.is_own() && map.node_of(rank) == job.caller.node;
  PmixInfos infos;
  infos.add_rank(PMIX_RANK, rank);
  infos.add_rank(PMIX_GLOBAL_RANK, rank);
  infos.add_count(PMIX_APPNUM, program);
  infos.add_rank(PMIX_APP_RANK, rank - leader);
  infos.add_short(PMIX_LOCAL_RANK, job.apart ? 0 : local_rank);
  infos.add_short(PMIX_NODE_RANK, is_here ? job.slots.at(local_rank) : local_rank);
  if (view.is_own()) infos.add_count(PMIX_NODEID, map.node_of(rank));
  infos.add_text(PMIX_HOSTNAME, world.hosts[map.node_of(rank)]);
  if (!is_here || job.bindings.empty()) return infos;
  // Open MPI compares these to tell which ranks share a socket, a NUMA node or a cache.
  const PmixBinding& binding = job.bindings.at(local_rank);
  if (binding.locality.empty()) return infos;
  infos.add_text(PMIX_CPUSET, binding.cpus);
  infos.add_text(PMIX_LOCALITY_STRING, binding.locality);
  return infos;
}

PmixInfos describe_node(const View& view, int node) {
  const auto& [job, world, map] = view;
  PmixInfos infos;
  infos.add_count(PMIX_NODEID, node);
  infos.add_text(PMIX_HOSTNAME, world.hosts[node]);
  infos.add_count(PMIX_NODE_SIZE, map.local_size(node));
  infos.add_count(PMIX_LOCAL_SIZE, job.apart ? 1 : map.local_size(node));
  if (job.apart) return infos;
  infos.add_text(PMIX_LOCAL_PEERS, list_ranks(map.ranks_on(node)));
  infos.add_rank(PMIX_LOCALLDR, map.ranks_on(node).front());
  return infos;
}

PmixInfos describe_world(const View& view) {
  const auto& [job, world, map] = view;
  PmixInfos infos;
  infos.add_count(PMIX_JOB_SIZE, map.size());
  infos.add_count(PMIX_MAX_PROCS, map.size());
  infos.add_count(PMIX_UNIV_SIZE, job.universe_size);
  infos.add_text(PMIX_JOBID, namespace_of(job.name, world.spawn));
  infos.add_count(PMIX_JOB_NUM_APPS, static_cast<int>(world.programs.size()));
  if (view.is_own()) {
    infos.add_count(PMIX_NUM_NODES, map.nodes());
    infos.add_text(PMIX_NODE_LIST, join(world.hosts, ","));
    for (int node = 0; node < map.nodes(); ++node)
      infos.add_array(PMIX_NODE_INFO_ARRAY, describe_node(view, node));
  }
  int leader = 0;
  for (int program = 0; program < std::ssize(world.programs); ++program) {
    const int size = world.programs[program].ranks;
    PmixInfos app;
    app.add_count(PMIX_APPNUM, program);
    app.add_count(PMIX_APP_SIZE, size);
    app.add_rank(PMIX_APPLDR, leader);
    app.add_text(PMIX_APP_ARGV, join(world.programs[program].argv, " "));
    infos.add_array(PMIX_APP_INFO_ARRAY, std::move(app));
    for (int rank = leader; rank < leader + size; ++rank) {
      infos.add_array(PMIX_PROC_DATA, describe_rank(view, rank, program, leader));
    }
    leader += size;
  }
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

// The library may take them away, and then frees them itself.
void PmixInfos::add_bytes(const char* key, std::string_view value) {
  auto* const bytes = static_cast<char*>(malloc(value.size()));
  if (bytes == nullptr) throw std::bad_alloc();
  add(key, PMIX_BYTE_OBJECT).bo = {bytes, value.copy(bytes, value.size())};
}

PmixInfos::~PmixInfos() {
  for (const pmix_info_t& info : infos_) {
    if (info.value.type == PMIX_BYTE_OBJECT) free(info.value.data.bo.bytes);
  }
}

void PmixInfos::add_processes(const char* key, std::vector<pmix_proc_t> processes) {
  const auto list = std::make_shared<std::vector<pmix_proc_t>>(std::move(processes));
  const auto array = std::make_shared<pmix_data_array_t>(
      pmix_data_array_t{.type = PMIX_PROC, .size = list->size(), .array = list->data()});
  add(key, PMIX_DATA_ARRAY).darray = array.get();
  owned_.push_back(array);
  owned_.push_back(list);
}

PmixInfos describe_own_world(const PmixJob& job, const std::string& folder) {
  PmixInfos infos = describe_world({job, job.world});
  infos.add_text(PMIX_TMPDIR, folder);
  infos.add_text(PMIX_NSDIR, folder + "/job");
  infos.add_flag(PMIX_TDIR_RMCLEAN, true);
  return infos;
}

PmixInfos describe_other_world(const PmixJob& job, const WorldLayout& world) {
  return describe_world({job, world});
}

}  // namespace xrun
