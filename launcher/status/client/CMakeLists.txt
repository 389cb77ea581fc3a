xrun_add_room(
  SOURCES client.cpp follow.cpp full_screen.cpp job_search.cpp local_launchers.cpp
    relay.cpp remote_launchers.cpp
  USES launcher/io launcher/status)
