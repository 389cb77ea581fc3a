xrun_add_room(
  SOURCES canvas.cpp canvas_codes.cpp canvas_line.cpp canvas_strays.cpp live_terminal.cpp pen.cpp
    row.cpp screen.cpp
  USES common/os)
target_link_libraries(xrun_launcher_io_screen PRIVATE Boost::headers)
