# Records the calls of PyTorch and Horovod, from inside the rank's own Python.
target_sources(xrun_watch PRIVATE bindings.c builtin_method.c last_words.c)
file(GLOB modules CONFIGURE_DEPENDS _xrun_watch/*.py)
xrun_add_python_hooks(_xrun_watch ${modules})
