#pragma once

#include <pmix_server.h>

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>

#include "agent/frontends/mpi/pmix_server/messages.hpp"
#include "agent/frontends/mpi/pmix_server/translation.hpp"
#include "common/os/event_loop.hpp"

namespace xrun {

// Hands the library what a fence or a rank's server has brought.
void give_data(pmix_modex_cbfunc_t callback, void* context, pmix_status_t status, std::string data);

// What the library asks that only the root can answer: spawns, names, fences of some ranks, groups,
// and other ranks' data. A process has only one.
class PmixRequests {
 public:
  using Send = std::function<void(const Frame&)>;

  // The job must outlive it, and not change once the library has started.
  PmixRequests(const EventLoop& loop, const PmixJob& job, Send to_root);

  static void add_upcalls(pmix_server_module_t& table);
  // For the library's thread.
  pmix_status_t fence(std::span<const pmix_proc_t> members, std::string tag, std::string data,
                      std::function<void(MpiReply&)> on_reply);

  void take_reply(MpiReply reply);

 private:
  using OnReply = std::function<void(MpiReply&)>;

  template <typename Request>
  pmix_status_t ask(Request request, pmix_rank_t rank, OnReply on_reply);
  pmix_status_t publish(const pmix_proc_t& caller, PmixDirectives items, OnReply on_reply);
  pmix_status_t look_up(const pmix_proc_t& caller, char** names, PmixDirectives directives,
                        pmix_lookup_cbfunc_t callback, void* context);
  pmix_status_t group(pmix_group_operation_t operation, const char* name,
                      std::span<const pmix_proc_t> members, PmixDirectives directives,
                      pmix_info_cbfunc_t callback, void* context);
  pmix_status_t fetch(const pmix_proc_t& owner, pmix_modex_cbfunc_t callback, void* context);

  static inline PmixRequests* instance = nullptr;

  EventLoop loop_;
  const PmixJob& job_;
  Send to_root_;
  std::map<int, OnReply> waiting_;
  std::set<void*> fetching_;
  int last_id_ = 0;
};

}  // namespace xrun
