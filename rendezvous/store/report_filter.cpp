#include "rendezvous/store/report_filter.hpp"

namespace xrun {

void ReportFilter::pass_up(const Abort& abort) {
  if (aborted_.insert(abort.scope).second) to_parent_(encode(abort));
}

void ReportFilter::pass_up(const Notice& notice) {
  if (notice.kind == Notice::Kind::slow_call && !slow_calls_.insert(notice.topic).second) return;
  to_parent_(encode(notice));
}

}  // namespace xrun
