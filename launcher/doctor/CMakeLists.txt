add_subdirectory(findings)
add_subdirectory(rank)

xrun_add_room(
  SOURCES allreduce_checks.cpp check_list.cpp checks.cpp child_job.cpp doctor.cpp examination.cpp
          finding_keys.cpp gpu_checks.cpp host_names.cpp limit_checks.cpp network_checks.cpp
          program_checks.cpp remedies.cpp report.cpp start_checks.cpp watch_checks.cpp
  USES launcher/doctor/findings launcher/job)
target_link_libraries(xrun_launcher_doctor PRIVATE nlohmann_json::nlohmann_json)
