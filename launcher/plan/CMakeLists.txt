xrun_add_room(
  SOURCES container_remarks.cpp dry_run.cpp extra_launchers.cpp framework_plan.cpp gpu_plan.cpp host_routes.cpp
    layout.cpp options.cpp placement.cpp plan.cpp rank_file.cpp slots.cpp this_machine.cpp torchrun_options.cpp
    torchrun_plan.cpp shown_ranks.cpp stream_plan.cpp
  USES common/containers rendezvous/protocol scheduler_adapters)
target_link_libraries(xrun_launcher_plan PRIVATE nlohmann_json::nlohmann_json)
