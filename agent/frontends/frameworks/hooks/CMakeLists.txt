# The agent finds these by the same relative path before and after installation.
set(installed ${CMAKE_INSTALL_LIBDIR}/xrun/preload)
file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/xrun/preload)
set(built ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${from_bin})
set_property(SOURCE ../rank_hooks.cpp TARGET_DIRECTORY xrun_agent_frontends_frameworks
  PROPERTY COMPILE_DEFINITIONS XRUN_HOOKS_FROM_BIN="${from_bin}")

add_library(xrun_program_check STATIC program_check.c)
xrun_offer_headers(xrun_program_check ${CMAKE_CURRENT_SOURCE_DIR})
add_library(xrun_hooks MODULE exec.c loopback_name.c mpi_finalize.c start.c)
add_library(xrun_own_name MODULE own_name.c)
target_link_libraries(xrun_hooks PRIVATE xrun_program_check)
target_link_libraries(xrun_agent_frontends_frameworks PRIVATE xrun_program_check)

# They go into other people's programs, which have no sanitizer.
foreach(target xrun_program_check xrun_hooks xrun_own_name)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
endforeach()
foreach(target xrun_hooks xrun_own_name)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE -fno-sanitize=all)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${built})
  add_dependencies(xrun_agent_frontends_frameworks ${target})
  install(TARGETS ${target} DESTINATION ${installed})
endforeach()

# Every process of a rank loads it, and pays for each segment, page and look-up.
set_target_properties(xrun_program_check xrun_hooks PROPERTIES C_VISIBILITY_PRESET hidden)
target_link_options(xrun_hooks PRIVATE -nostartfiles LINKER:-z,noseparate-code,-z,norelro)

foreach(file sitecustomize.py _xrun_hooks.py)
  configure_file(python/${file} ${built}/python/${file} COPYONLY)
  install(FILES python/${file} DESTINATION ${installed}/python)
endforeach()
