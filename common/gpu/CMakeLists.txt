xrun_add_room(
  SOURCES gpu_lists.cpp nccl_settings.cpp nvml_faults.cpp nvml_session.cpp nvml_survey.cpp
  USES common/net)
