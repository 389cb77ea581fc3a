xrun_add_room(
  SOURCES dry_run.cpp extra_launchers.cpp framework_plan.cpp gpu_plan.cpp placement.cpp plan.cpp
  USES rendezvous/protocol scheduler_adapters)
target_link_libraries(xrun_launcher_plan PRIVATE nlohmann_json::nlohmann_json)
