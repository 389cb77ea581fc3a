xrun_add_room(
  SOURCES blaunch.cpp gpus.cpp lsf.cpp
  USES scheduler_adapters/interface scheduler_adapters/remote_shell)
