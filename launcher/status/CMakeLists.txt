xrun_add_room(
  SOURCES idleness.cpp json.cpp report_file.cpp server.cpp stack_comparison.cpp text.cpp timeline.cpp
  USES launcher/diagnosis rendezvous/net)
target_link_libraries(xrun_launcher_status PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(live)
add_subdirectory(client)
