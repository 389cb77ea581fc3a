xrun_add_room(
  SOURCES duration.cpp escapes.cpp number_range.cpp plain_text.cpp text.cpp
  USES common)
target_link_libraries(xrun_common_text PRIVATE Boost::headers)
