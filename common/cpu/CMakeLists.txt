xrun_add_room(
  SOURCES cpu_choice.cpp cpu_map.cpp topology.cpp
  USES common/os)
target_link_libraries(xrun_common_cpu PRIVATE hwloc_headers)
