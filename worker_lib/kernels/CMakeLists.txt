set(kernels portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND kernels avx2.cpp avx512.cpp)
  set_property(SOURCE avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2 -mf16c)
  set_property(SOURCE avx512.cpp
    PROPERTY COMPILE_OPTIONS -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND kernels neon.cpp)
endif()
# Fusing a multiply with an add would round differently from one instruction set to the next.
set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS
  -ffp-contract=off $<$<NOT:$<CONFIG:Debug>>:-O3>)

xrun_add_room(SOURCES instruction_sets.cpp ${kernels})
target_include_directories(xrun_worker_lib_kernels PUBLIC ../include)
