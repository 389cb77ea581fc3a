# A room is a folder of sources with a library of its own. It can include only the rooms that it
# uses, and use only those that were added before it, so there can be no cycle.

# A checkout may be named like xrun[1].
function(xrun_escape_for_glob result path)
  string(REGEX REPLACE "([[*?])" "[\\1]" escaped "${path}")
  set(${result} "${escaped}" PARENT_SCOPE)
endfunction()

# Lets `target`, and whatever links it, include the headers in `folder` by their paths in the
# project. The include directory holds links to those headers and to nothing else.
function(xrun_offer_headers target folder)
  set(view ${PROJECT_BINARY_DIR}/views/${target})
  file(RELATIVE_PATH room ${PROJECT_SOURCE_DIR} ${folder})
  file(MAKE_DIRECTORY ${view}/${room})
  xrun_escape_for_glob(pattern ${folder})
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${folder} ${pattern}/*.hpp ${pattern}/*.h)
  foreach(header IN LISTS headers)
    file(CREATE_LINK ${folder}/${header} ${view}/${room}/${header} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PUBLIC ${view})
endfunction()

# xrun_add_room(SOURCES FILE... [USES ROOM...]) in agent/io makes the library xrun_agent_io.
function(xrun_add_room)
  cmake_parse_arguments(PARSE_ARGV 0 its "" "" "SOURCES;USES")
  file(RELATIVE_PATH room ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE / _ target xrun_${room})
  add_library(${target} STATIC ${its_SOURCES})
  xrun_offer_headers(${target} ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(used IN LISTS its_USES)
    string(REPLACE / _ library xrun_${used})
    if(NOT TARGET ${library})
      message(FATAL_ERROR "${room} uses ${used}, which is not among the rooms added before it")
    endif()
    target_link_libraries(${target} PUBLIC ${library})
  endforeach()
endfunction()
