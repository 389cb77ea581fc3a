set_property(SOURCE ../rank_hooks.cpp TARGET_DIRECTORY xrun_agent_frontends_frameworks
  PROPERTY COMPILE_DEFINITIONS XRUN_HOOKS_FROM_BIN="${XRUN_HOOKS_FROM_BIN}")

add_library(xrun_program_check STATIC program_check.c)
xrun_offer_headers(xrun_program_check ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(xrun_program_check PRIVATE _GNU_SOURCE)
target_compile_options(xrun_program_check PRIVATE -fno-sanitize=all)
target_link_libraries(xrun_agent_frontends_frameworks PRIVATE xrun_program_check)

add_library(xrun_hooks MODULE exec.c gdb_terminal.c loopback_name.c mpi_finalize.c mpi_start.c
  python_path.c start.c)
target_link_libraries(xrun_hooks PRIVATE xrun_program_check)
target_include_directories(xrun_hooks PRIVATE ${PROJECT_SOURCE_DIR})
xrun_add_hook_library(xrun_hooks)
# Every process of a rank loads it, and pays for each segment, page and look-up.
set_target_properties(xrun_program_check xrun_hooks PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_options(xrun_hooks PRIVATE -Os)
target_link_options(xrun_hooks PRIVATE -nostartfiles LINKER:-z,noseparate-code,-z,norelro)

add_library(xrun_own_name MODULE own_name.c)
xrun_add_hook_library(xrun_own_name)

xrun_add_python_hooks(. python/sitecustomize.py python/_xrun_hooks.py python/_xrun_adapters.py
  python/_xrun_debuggers.py python/_xrun_keyboard.py python/_xrun_stacks.py)
