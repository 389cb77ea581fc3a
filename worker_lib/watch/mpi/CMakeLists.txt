target_sources(xrun_watch PRIVATE abi.c calls.c communicators.c interpose.c loaded_object.c
  requests.c start.c wrappers.c)
