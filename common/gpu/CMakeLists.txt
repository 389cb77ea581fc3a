xrun_add_room(
  SOURCES nccl_settings.cpp nvml_faults.cpp nvml_session.cpp nvml_survey.cpp
  USES common/net)
