cmake_minimum_required(VERSION 3.22)
project(xrun VERSION 0.1.0 LANGUAGES C CXX)

option(BUILD_TESTING "Build the tests" ON)
option(XRUN_WERROR "Treat compiler warnings as errors" OFF)
set(XRUN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Libraries, relative to the prefix")
include(GNUInstallDirs)
include(cmake/BuildSettings.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(common)
add_subdirectory(scheduler_adapters)
add_subdirectory(rendezvous)
add_subdirectory(agent)
add_subdirectory(launcher)
add_subdirectory(worker_lib)
include(cmake/Install.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
