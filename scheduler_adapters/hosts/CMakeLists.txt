xrun_add_room(
  SOURCES folded_hosts.cpp host_entry.cpp host_index.cpp host_option.cpp host_tally.cpp hostfile.cpp
    hostlist.cpp line_reader.cpp names.cpp
  USES common/net)
