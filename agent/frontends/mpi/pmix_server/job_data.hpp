#pragma once

#include <pmix_server.h>

#include <memory>

#include "agent/frontends/mpi/pmix_server/messages.hpp"

namespace xrun {

// An array of pmix_info_t that owns what it points to. The library's own helpers are macros in
// some versions and functions in others, so none is used.
class PmixInfos {
 public:
  PmixInfos() = default;
  PmixInfos(PmixInfos&&) = default;  // moving keeps every address
  ~PmixInfos();

  void add_flag(const char* key, bool value) { add(key, PMIX_BOOL).flag = value; }
  void add_short(const char* key, int value) { add(key, PMIX_UINT16).uint16 = value; }
  void add_count(const char* key, int value) { add(key, PMIX_UINT32).uint32 = value; }
  void add_rank(const char* key, int value) { add(key, PMIX_PROC_RANK).rank = value; }
  void add_size(const char* key, size_t value) { add(key, PMIX_SIZE).size = value; }
  void add_bytes(const char* key, std::string_view value);
  void add_processes(const char* key, std::vector<pmix_proc_t> processes);
  void add_text(const char* key, std::string value);
  void add_array(const char* key, PmixInfos items);

  pmix_info_t* data() { return infos_.data(); }
  size_t size() const { return infos_.size(); }

 private:
  decltype(pmix_value_t::data)& add(const char* key, pmix_data_type_t type);

  std::vector<pmix_info_t> infos_;
  std::vector<std::shared_ptr<void>> owned_;
};

// What Open MPI asks of its world when it starts. `folder` is for its session files.
PmixInfos describe_own_world(const PmixJob& job, const std::string& folder);
// Each world has its own server on a node, so another's ranks are described as if on other nodes.
PmixInfos describe_other_world(const PmixJob& job, const WorldLayout& world);

}  // namespace xrun
