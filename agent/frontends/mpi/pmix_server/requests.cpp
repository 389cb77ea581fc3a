#include "agent/frontends/mpi/pmix_server/requests.hpp"

#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "agent/frontends/mpi/pmix_server/job_data.hpp"

namespace xrun {
namespace {

using NameOperation = NameRequest::Operation;

auto tell_outcome(pmix_op_cbfunc_t callback, void* context) {
  return [=](const MpiReply& reply) { callback(to_pmix(reply.outcome), context); };
}

// MPI names one at a time.
bool is_one_name(char** names) {
  return names != nullptr && names[0] != nullptr && names[1] == nullptr;
}

void give_infos(pmix_info_cbfunc_t callback, void* context, pmix_status_t status, PmixInfos infos) {
  auto* const kept = new PmixInfos(std::move(infos));
  callback(
      status, kept->data(), kept->size(), context,
      [](void* done) { delete static_cast<PmixInfos*>(done); }, kept);
}

}  // namespace

void give_data(pmix_modex_cbfunc_t callback, void* context, pmix_status_t status,
               std::string data) {
  if (status != PMIX_SUCCESS) return callback(status, nullptr, 0, context, nullptr, nullptr);
  auto* const kept = new std::string(std::move(data));
  callback(
      PMIX_SUCCESS, kept->data(), kept->size(), context,
      [](void* done) { delete static_cast<std::string*>(done); }, kept);
}

PmixRequests::PmixRequests(const EventLoop& loop, const PmixJob& job, Send to_root)
    : loop_(loop), job_(job), to_root_(std::move(to_root)) {
  instance = this;
}

template <typename Request>
pmix_status_t PmixRequests::ask(Request request, pmix_rank_t rank, OnReply on_reply) {
  request.caller = job_.caller;
  request.caller.rank = static_cast<int>(rank);
  loop_.post([this, request = std::move(request), on_reply = std::move(on_reply)]() mutable {
    waiting_[request.caller.id = ++last_id_] = std::move(on_reply);
    to_root_(encode(request));
  });
  return PMIX_SUCCESS;
}

void PmixRequests::take_reply(MpiReply reply) {
  if (const auto waiter = waiting_.extract(reply.caller.id)) waiter.mapped()(reply);
}

void PmixRequests::add_upcalls(pmix_server_module_t& table) {
  table.spawn = [](const pmix_proc_t* caller, const pmix_info_t* info, size_t infos,
                   const pmix_app_t* apps, size_t count, pmix_spawn_cbfunc_t callback,
                   void* context) {
    return instance->ask(spawn_from_pmix({info, infos}, {apps, count}), caller->rank,
                         [=](const MpiReply& reply) {
                           pmix_proc_t child = to_pmix(instance->job_.name, reply.source);
                           callback(to_pmix(reply.outcome), child.nspace, context);
                         });
  };
  table.publish = [](const pmix_proc_t* caller, const pmix_info_t* items, size_t count,
                     pmix_op_cbfunc_t callback, void* context) {
    return instance->publish(*caller, {items, count}, tell_outcome(callback, context));
  };
  table.lookup = [](const pmix_proc_t* caller, char** names, const pmix_info_t* info, size_t infos,
                    pmix_lookup_cbfunc_t callback, void* context) {
    return instance->look_up(*caller, names, {info, infos}, callback, context);
  };
  table.unpublish = [](const pmix_proc_t* caller, char** names, const pmix_info_t*, size_t,
                       pmix_op_cbfunc_t callback, void* context) {
    if (!is_one_name(names)) return PMIX_ERR_NOT_SUPPORTED;
    return instance->ask(NameRequest{.operation = NameOperation::unpublish, .name = names[0]},
                         caller->rank, tell_outcome(callback, context));
  };
  table.connect = [](const pmix_proc_t* members, size_t count, const pmix_info_t*, size_t,
                     pmix_op_cbfunc_t callback, void* context) {
    return instance->fence({members, count}, "connect", "", tell_outcome(callback, context));
  };
  table.disconnect = [](const pmix_proc_t* members, size_t count, const pmix_info_t*, size_t,
                        pmix_op_cbfunc_t callback, void* context) {
    return instance->fence({members, count}, "disconnect", "", tell_outcome(callback, context));
  };
  table.group = [](pmix_group_operation_t operation, char* name, const pmix_proc_t* members,
                   size_t count, const pmix_info_t* info, size_t infos, pmix_info_cbfunc_t callback,
                   void* context) {
    return instance->group(operation, name, {members, count}, {info, infos}, callback, context);
  };
  table.direct_modex = [](const pmix_proc_t* owner, const pmix_info_t*, size_t,
                          pmix_modex_cbfunc_t callback,
                          void* context) { return instance->fetch(*owner, callback, context); };
}

pmix_status_t PmixRequests::fence(std::span<const pmix_proc_t> members, std::string tag,
                                  std::string data, OnReply on_reply) {
  std::optional<std::vector<RankId>> ranks = members_from_pmix(job_.name, members);
  if (!ranks) return PMIX_ERR_NOT_FOUND;
  return ask(SubsetFence{{}, std::move(tag), std::move(*ranks), std::move(data)}, 0,
             std::move(on_reply));
}

pmix_status_t PmixRequests::publish(const pmix_proc_t& caller, PmixDirectives items,
                                    OnReply on_reply) {
  NameRequest request{.operation = NameOperation::publish};
  const pmix_value_t* const persistence = find_directive(items, PMIX_PERSISTENCE);
  if (persistence != nullptr && persistence->data.persist == PMIX_PERSIST_FIRST_READ)
    request.operation = NameOperation::publish_for_one;
  for (const pmix_info_t& item : items) {
    if (std::string_view(item.key).starts_with("pmix.")) continue;  // a directive
    std::optional<std::string> value = pack_value(item.value);
    if (!value || !request.name.empty()) return PMIX_ERR_NOT_SUPPORTED;
    request.name = item.key;
    request.value = std::move(*value);
  }
  return ask(std::move(request), caller.rank, std::move(on_reply));
}

pmix_status_t PmixRequests::look_up(const pmix_proc_t& caller, char** names,
                                    PmixDirectives directives, pmix_lookup_cbfunc_t callback,
                                    void* context) {
  if (!is_one_name(names)) return PMIX_ERR_NOT_SUPPORTED;
  const bool waits = find_directive(directives, PMIX_WAIT) != nullptr;
  NameRequest request{.operation = waits ? NameOperation::await : NameOperation::look_up,
                      .name = names[0]};
  if (const pmix_value_t* const timeout = find_directive(directives, PMIX_TIMEOUT))
    request.timeout = std::chrono::seconds(timeout->data.integer);
  return ask(request, caller.rank, [=, this, name = request.name](MpiReply& reply) {
    if (reply.outcome != MpiReply::Outcome::done)
      return callback(to_pmix(reply.outcome), nullptr, 0, context);
    pmix_pdata_t found{.proc = to_pmix(job_.name, reply.source), .value = unpack_value(reply.data)};
    name.copy(found.key, PMIX_MAX_KEYLEN);
    callback(PMIX_SUCCESS, &found, 1, context);
  });
}

pmix_status_t PmixRequests::group(pmix_group_operation_t operation, const char* name,
                                  std::span<const pmix_proc_t> members, PmixDirectives directives,
                                  pmix_info_cbfunc_t callback, void* context) {
  const bool constructs = operation == PMIX_GROUP_CONSTRUCT;
  // If it had to wait for the answer to this, libpmix 5.0 would ask twice and free its record
  // twice.
  if (!constructs && find_directive(directives, PMIX_GROUP_LOCAL_ONLY) != nullptr)
    return PMIX_OPERATION_SUCCEEDED;
  std::string data;
  if (const pmix_value_t* const own = find_directive(directives, PMIX_GROUP_ENDPT_DATA))
    data.assign(own->data.bo.bytes, own->data.bo.bytes + own->data.bo.size);
  return fence(members, fmt::format("{} {}", constructs ? "construct" : "destruct", name),
               std::move(data),
               [=, all = std::vector(members.begin(), members.end())](MpiReply& reply) {
                 PmixInfos results;
                 if (constructs && reply.outcome == MpiReply::Outcome::done) {
                   results.add_size(PMIX_GROUP_CONTEXT_ID, reply.context_id);
                   results.add_processes(PMIX_GROUP_MEMBERSHIP, all);
                   if (!reply.data.empty()) results.add_bytes(PMIX_GROUP_ENDPT_DATA, reply.data);
                 }
                 give_infos(callback, context, to_pmix(reply.outcome), std::move(results));
               });
}

pmix_status_t PmixRequests::fetch(const pmix_proc_t& owner, pmix_modex_cbfunc_t callback,
                                  void* context) {
  const std::optional<std::vector<RankId>> ranks = members_from_pmix(job_.name, {&owner, 1});
  if (!ranks) return PMIX_ERR_NOT_FOUND;
  loop_.post([=, this, rank = ranks->front()] {
    // The library asks again when it learns of the owner's world, but can take only one answer.
    if (!fetching_.insert(context).second) return;
    ask(ModexRequest{.owner = rank}, 0, [=, this](MpiReply& reply) {
      // Behind any such repeat that is on its way.
      loop_.post([=, this, status = to_pmix(reply.outcome), data = std::move(reply.data)] {
        fetching_.erase(context);
        give_data(callback, context, status, data);
      });
    });
  });
  return PMIX_SUCCESS;
}

}  // namespace xrun
