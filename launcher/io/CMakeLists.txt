add_subdirectory(folding)
add_subdirectory(screen)

xrun_add_room(
  SOURCES console.cpp input_reader.cpp input_replay.cpp launcher_signals.cpp output_files.cpp output_formatter.cpp
    console_terminals.cpp torchrun_output.cpp
  USES launcher/io/folding launcher/io/screen launcher/plan)
