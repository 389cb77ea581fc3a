xrun_add_room(
  SOURCES diagnosis.cpp doctor.cpp report.cpp
  USES launcher/job)
target_link_libraries(xrun_launcher_doctor PRIVATE nlohmann_json::nlohmann_json)
xrun_offer_headers(xrun_launcher_doctor ${CMAKE_CURRENT_SOURCE_DIR}/rank)

add_subdirectory(rank)
