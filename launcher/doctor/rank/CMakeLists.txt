# It carries its own copy of libxrun, so that it runs wherever xrun-agent does.
add_executable(xrun-examine
  allreduce.cpp command.cpp command_line.cpp cuda.cpp gpu_health.cpp host.cpp main.cpp output.cpp
  program.cpp python_module.cpp reach.cpp)
xrun_offer_headers(xrun-examine ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(xrun-examine
  PRIVATE xrun_launcher_doctor_findings xrun_worker_lib_api xrun_scheduler_adapters quick_start
          ${CMAKE_DL_LIBS})
