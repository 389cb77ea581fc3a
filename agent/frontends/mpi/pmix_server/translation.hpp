// Between libpmix's structures and xrun's messages.
#pragma once

#include <pmix_common.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rendezvous/protocol/mpi_messages.hpp"

namespace xrun {

using PmixDirectives = std::span<const pmix_info_t>;

// Null if there is none.
const pmix_value_t* find_directive(PmixDirectives directives, std::string_view key);

pmix_proc_t to_pmix(const std::string& job_name, RankId rank);
pmix_status_t to_pmix(MpiReply::Outcome outcome);

// Sorted. Nothing if some belong to another job, or are no ranks.
std::optional<std::vector<RankId>> members_from_pmix(const std::string& job_name,
                                                     std::span<const pmix_proc_t> processes);

SpawnRequest spawn_from_pmix(PmixDirectives for_all, std::span<const pmix_app_t> apps);

// A published value with its type. Open MPI publishes only text and bytes, and others give nothing.
std::optional<std::string> pack_value(const pmix_value_t& value);
// It points into `packed`.
pmix_value_t unpack_value(std::string& packed);

}  // namespace xrun
