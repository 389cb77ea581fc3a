# The package finds libxrun two folders above itself, in the build tree and once installed.
xrun_escape_for_glob(package ${CMAKE_CURRENT_SOURCE_DIR}/xrun)
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${package}/*.py ${package}/py.typed)
foreach(file IN LISTS files)
  configure_file(${file} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/${file} COPYONLY)
  cmake_path(GET file PARENT_PATH folder)
  install(FILES ${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/python/${folder})
endforeach()
