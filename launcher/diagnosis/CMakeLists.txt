add_subdirectory(calls)

xrun_add_room(
  SOURCES call_watch.cpp failure_inquiry.cpp failure_summary.cpp fault_locator.cpp kill_tally.cpp
    rank_details.cpp status_collector.cpp
  USES launcher/diagnosis/calls)
