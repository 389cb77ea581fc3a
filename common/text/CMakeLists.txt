xrun_add_room(
  SOURCES duration.cpp escapes.cpp last_lines.cpp number_range.cpp plain_text.cpp text.cpp
    traceback.cpp
  USES common)
target_link_libraries(xrun_common_text PRIVATE Boost::headers)
