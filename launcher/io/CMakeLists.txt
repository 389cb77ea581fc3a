xrun_add_room(
  SOURCES console.cpp input_reader.cpp input_replay.cpp launcher_signals.cpp output_files.cpp output_formatter.cpp
    torchrun_output.cpp
  USES launcher/plan)
