xrun_add_room(
  SOURCES help.cpp
  USES launcher/cli/foreign launcher/cli/settings)

add_executable(fill-template fill_template.cpp)
target_link_libraries(fill-template PRIVATE xrun_launcher_cli_manual Boost::headers)
set_target_properties(fill-template PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The build folder gets the same layout as a prefix, so `man xrun` works with build/bin in PATH.
function(xrun_fill_template template folder name)
  set(output ${PROJECT_BINARY_DIR}/share/${folder}/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(OUTPUT ${output}
    COMMAND fill-template ${CMAKE_CURRENT_SOURCE_DIR}/${template} ${output}
    DEPENDS fill-template ${template} VERBATIM)
  install(FILES ${output} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/${folder})
  set(filled ${filled} ${output} PARENT_SCOPE)
endfunction()

xrun_fill_template(xrun.1.in man/man1 xrun.1)
xrun_fill_template(completion.bash.in bash-completion/completions xrun)
xrun_fill_template(completion.zsh.in zsh/site-functions _xrun)
add_custom_target(xrun_manual DEPENDS ${filled})
