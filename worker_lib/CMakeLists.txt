add_subdirectory(kernels)
add_subdirectory(core)
add_subdirectory(transport)
add_subdirectory(collectives)
add_subdirectory(messages)
add_subdirectory(gpu)
add_subdirectory(api)

add_library(libxrun SHARED $<TARGET_OBJECTS:xrun_worker_lib_api>)
set_target_properties(libxrun PROPERTIES
  OUTPUT_NAME xrun
  EXPORT_NAME xrun
  VERSION 1.1.0
  SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_include_directories(libxrun INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(libxrun PRIVATE xrun_worker_lib_gpu quick_start)
target_link_options(libxrun PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)

add_subdirectory(examples)
add_subdirectory(python)
add_subdirectory(watch)
