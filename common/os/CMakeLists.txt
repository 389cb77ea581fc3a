xrun_add_room(
  SOURCES background_thread.cpp cpu_mask.cpp environment.cpp event_loop.cpp fd.cpp flood.cpp
    lazy_library.cpp process.cpp program_output.cpp random.cpp resource_limits.cpp shared_library.cpp
    terminal.cpp
  USES common/text)
target_link_libraries(xrun_common_os PRIVATE Boost::headers ${CMAKE_DL_LIBS})
set_property(SOURCE lazy_library.cpp PROPERTY COMPILE_DEFINITIONS "XRUN_LAZY_FILES=${XRUN_LAZY_FILES}")
# By itself, so that Asio's macros reach no other file, and its code no program that has no loop.
set_property(SOURCE event_loop.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
