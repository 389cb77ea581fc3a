# Loading shared libraries is most of the time that a program takes to start.

# XRUN_RUNTIME_LIBRARIES: the full paths of those that common/os/lazy_library.hpp opens when they are
# needed, in the order of its enumeration. ldd does not show them.
set(XRUN_RUNTIME_LIBRARIES "")
set(XRUN_LAZY_FILES "")

# Makes the target NAME_headers, and records the soname of `file`.
function(xrun_add_lazy_library name file)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${file} OUTPUT_VARIABLE headers ERROR_QUIET)
  if(NOT headers MATCHES "SONAME +([^\n ]+)")
    message(FATAL_ERROR "xrun needs ${name} as a shared library, and '${file}' is not one")
  endif()
  set(soname ${CMAKE_MATCH_1})
  file(REAL_PATH ${file} real_file)
  cmake_path(GET real_file PARENT_PATH folder)
  set(XRUN_RUNTIME_LIBRARIES ${XRUN_RUNTIME_LIBRARIES} ${folder}/${soname} PARENT_SCOPE)
  set(XRUN_LAZY_FILES "${XRUN_LAZY_FILES}{\"${soname}\",\"${folder}\"}," PARENT_SCOPE)
  add_library(${name}_headers INTERFACE)
  target_include_directories(${name}_headers SYSTEM INTERFACE ${ARGN})
endfunction()

# `module` is the prefix that pkg_check_modules was given.
macro(xrun_add_lazy_module name module)
  find_library(XRUN_${name}_LIBRARY ${name} HINTS ${${module}_LIBRARY_DIRS} ${${module}_LIBDIR} REQUIRED)
  xrun_add_lazy_library(${name} ${XRUN_${name}_LIBRARY} ${${module}_INCLUDE_DIRS})
endmacro()

xrun_add_lazy_library(crypto ${OPENSSL_CRYPTO_LIBRARY} ${OPENSSL_INCLUDE_DIR})
xrun_add_lazy_library(ssl ${OPENSSL_SSL_LIBRARY} ${OPENSSL_INCLUDE_DIR})
xrun_add_lazy_module(ssh2 libssh2)
xrun_add_lazy_module(hwloc hwloc)
xrun_add_lazy_module(yaml yaml)

include(CheckCXXSourceCompiles)
include(CMakePushCheckState)
cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_LINK_OPTIONS -static-libstdc++ -static-libgcc)
check_cxx_source_compiles("#include <string>\nint main(int, char** v) { return std::stoi(*v); }"
  XRUN_HAS_STATIC_CXX_RUNTIME)
cmake_pop_check_state()
option(XRUN_STATIC_CXX_RUNTIME "Link libstdc++ into the programs and libxrun, where possible" ON)

# Link this to what users run. A library keeps the shared libgcc, since a process can have only one
# unwinder.
add_library(quick_start INTERFACE)
# Most of a program's imports are called in every job, and binding them one by one faults more pages.
target_link_options(quick_start INTERFACE
  $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:-znow>)
if(XRUN_STATIC_CXX_RUNTIME AND XRUN_HAS_STATIC_CXX_RUNTIME AND NOT XRUN_SANITIZE)
  # gold would export part of it, which breaks streams once NCCL has loaded the shared libstdc++.
  target_link_options(quick_start INTERFACE -static-libstdc++ LINKER:--gc-sections
    LINKER:--exclude-libs,libstdc++.a
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-static-libgcc>)
endif()
