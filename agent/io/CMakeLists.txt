xrun_add_room(
  SOURCES input_feed.cpp line_assembler.cpp output_pump.cpp output_queue.cpp
  USES rendezvous/protocol)
