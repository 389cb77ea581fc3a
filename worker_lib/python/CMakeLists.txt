# The package finds libxrun two folders above itself, in the build tree and once installed.
xrun_escape_for_glob(package ${CMAKE_CURRENT_SOURCE_DIR}/xrun)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${package}/*.py ${package}/py.typed)
foreach(file IN LISTS files)
  configure_file(${file} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/${file} COPYONLY)
endforeach()
install(FILES ${files} DESTINATION ${CMAKE_INSTALL_LIBDIR}/python/xrun)
