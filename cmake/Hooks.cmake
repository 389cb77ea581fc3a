# What xrun loads into ranks. The agent finds it by the same relative path before and after
# installation.
set(XRUN_HOOKS_INSTALLED ${CMAKE_INSTALL_LIBDIR}/xrun/preload)
file(RELATIVE_PATH XRUN_HOOKS_FROM_BIN
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/xrun/preload)
set(XRUN_HOOKS_BUILT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${XRUN_HOOKS_FROM_BIN})

# It goes into other people's programs, which have no sanitizer.
function(xrun_add_hook_library target)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE -fno-sanitize=all)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${XRUN_HOOKS_BUILT})
  add_dependencies(xrun_agent_frontends_frameworks ${target})
  install(TARGETS ${target} DESTINATION ${XRUN_HOOKS_INSTALLED})
endfunction()

# xrun_add_python_hooks(SUBFOLDER FILE...) puts the files into SUBFOLDER of the ranks' PYTHONPATH.
function(xrun_add_python_hooks subfolder)
  foreach(file IN LISTS ARGN)
    get_filename_component(name ${file} NAME)
    configure_file(${file} ${XRUN_HOOKS_BUILT}/python/${subfolder}/${name} COPYONLY)
    install(FILES ${file} DESTINATION ${XRUN_HOOKS_INSTALLED}/python/${subfolder})
  endforeach()
endfunction()
