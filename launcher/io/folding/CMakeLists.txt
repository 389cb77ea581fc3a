xrun_add_room(
  SOURCES folded_output.cpp line_folder.cpp passage.cpp printed_passages.cpp
  USES rendezvous/protocol)
