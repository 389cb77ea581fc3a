xrun_add_room(
  SOURCES error.cpp fmt_copy.cpp rank_map.cpp rank_set.cpp)
target_link_libraries(xrun_common PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(xrun_common PUBLIC XRUN_VERSION="${PROJECT_VERSION}")
set_property(SOURCE fmt_copy.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(text)
add_subdirectory(os)
add_subdirectory(net)
add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(containers)
