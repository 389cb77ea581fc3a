# By itself, so that Asio's macros reach no other file, and its code no program that has no loop.
set_property(SOURCE event_loop.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

xrun_add_folder_library(xrun_common
  background_thread.cpp
  cpu_mask.cpp
  duration.cpp
  environment.cpp
  error.cpp
  event_loop.cpp
  fd.cpp
  fmt_copy.cpp
  lazy_library.cpp
  nccl_settings.cpp
  net.cpp
  nvml_faults.cpp
  nvml_session.cpp
  nvml_survey.cpp
  process.cpp
  program_output.cpp
  random.cpp
  rank_map.cpp
  resolver.cpp
  resource_limits.cpp
  shared_library.cpp
  text.cpp
  variables.cpp)
target_link_libraries(xrun_common PUBLIC fmt::fmt Threads::Threads
  PRIVATE Boost::headers ${CMAKE_DL_LIBS})
target_compile_definitions(xrun_common PUBLIC XRUN_VERSION="${PROJECT_VERSION}")
set_property(SOURCE lazy_library.cpp PROPERTY COMPILE_DEFINITIONS "XRUN_LAZY_FILES=${XRUN_LAZY_FILES}")
set_property(SOURCE fmt_copy.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
