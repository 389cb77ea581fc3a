# libxrun_watch.so, which the hooks load once a rank starts MPI or PyTorch.
add_library(xrun_watch MODULE recorder.c)
target_include_directories(xrun_watch PRIVATE ${PROJECT_SOURCE_DIR} .)
set_target_properties(xrun_watch PROPERTIES C_VISIBILITY_PRESET hidden)
xrun_add_hook_library(xrun_watch)

add_subdirectory(mpi)
add_subdirectory(python)
