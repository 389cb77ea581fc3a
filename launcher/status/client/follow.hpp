#pragma once

#include "launcher/status/client/job_search.hpp"

namespace xrun {

// Shows the job until it ends or the user leaves. Gives xrun's exit status.
int follow_job(const EventLoop& loop, const JobSearch& search, const JobSearch::Found& found,
               bool json);

}  // namespace xrun
