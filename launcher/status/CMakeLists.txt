xrun_add_room(
  SOURCES client.cpp json.cpp text.cpp
  USES launcher/diagnosis rendezvous/net)
target_link_libraries(xrun_launcher_status PRIVATE nlohmann_json::nlohmann_json)
