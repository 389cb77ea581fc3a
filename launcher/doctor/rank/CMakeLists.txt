# It carries its own copy of libxrun, so that it runs wherever xrun-agent does.
add_executable(xrun-examine
  allreduce.cpp command.cpp command_line.cpp cuda.cpp gpu_health.cpp host.cpp main.cpp mpi_abi.c
  output.cpp program.cpp python_libraries.cpp python_module.cpp reach.cpp watch.cpp)
xrun_offer_headers(xrun-examine ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(xrun-examine
  PRIVATE xrun_launcher_doctor_findings xrun_worker_lib_api xrun_scheduler_adapters quick_start
          xrun_program_check ${CMAKE_DL_LIBS})

# The MPI recorder's own test of a library.
set(recorder ${PROJECT_SOURCE_DIR}/worker_lib/watch/mpi)
target_sources(xrun-examine PRIVATE ${recorder}/abi.c ${recorder}/loaded_object.c)
xrun_offer_headers(xrun-examine ${recorder})
target_compile_definitions(xrun-examine PRIVATE _GNU_SOURCE)
