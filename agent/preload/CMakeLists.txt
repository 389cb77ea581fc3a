xrun_add_room(
  SOURCES fork_server.cpp preloader.cpp python_command.cpp
  USES agent/frontends/frameworks)

add_library(xrun_preload MODULE library/proc_files.c library/store_connect.c library/variables.c)
xrun_add_hook_library(xrun_preload)

set(modules __init__ channel folders generators hazards journal learning library origins pool
  rank server variables)
list(TRANSFORM modules REPLACE "(.+)" "python/_xrun_preload/\\1.py")
xrun_add_python_hooks(_xrun_preload ${modules})
