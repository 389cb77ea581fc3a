add_subdirectory(hosts)
add_subdirectory(start)
add_subdirectory(remote_shell)
add_subdirectory(ssh)
add_subdirectory(interface)

file(STRINGS schedulers.def schedulers REGEX "^XRUN_SCHEDULER")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS schedulers.def)
list(TRANSFORM schedulers REPLACE "^XRUN_SCHEDULER\\(([a-z0-9_]+)\\).*" "\\1")
foreach(folder IN LISTS schedulers)
  add_subdirectory(${folder})
endforeach()
list(TRANSFORM schedulers PREPEND scheduler_adapters/)

xrun_add_room(
  SOURCES gpu_grant.cpp host_variables.cpp routes.cpp schedulers.cpp ssh_fallback.cpp
    start_options.cpp starters.cpp
  USES scheduler_adapters/ssh ${schedulers})
