add_subdirectory(findings)
add_subdirectory(rank)

xrun_add_room(
  SOURCES checks.cpp child_job.cpp doctor.cpp examination.cpp gpu_checks.cpp limit_checks.cpp
          remedies.cpp report.cpp
  USES launcher/doctor/findings launcher/job)
target_link_libraries(xrun_launcher_doctor PRIVATE nlohmann_json::nlohmann_json)
