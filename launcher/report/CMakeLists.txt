# The page's own files are compiled in, as constants that cost other jobs nothing.
foreach(name page.html page.css charts.js controls.js)
  string(MAKE_C_IDENTIFIER ${name} variable)
  file(READ ${name} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name})
endforeach()
configure_file(page_files.hpp.in page_files.hpp @ONLY)

xrun_add_room(
  SOURCES activity_grid.cpp chart_data.cpp history.cpp holdups.cpp last_words.cpp markup.cpp page.cpp
    shown_world.cpp
  USES launcher/status)
target_include_directories(xrun_launcher_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(xrun_launcher_report PRIVATE nlohmann_json::nlohmann_json)
