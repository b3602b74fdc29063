# The Ascend library. It links CANN's runtime, so it is kept apart from the extensions.

set(STATELESS_RNG_ASCEND AUTO CACHE STRING "Build the Ascend module: AUTO, ON or OFF")
string(TOUPPER "${STATELESS_RNG_ASCEND}" wanted)
if(NOT wanted)
  return()
endif()

# Leaves this file, or stops the build if the module was asked for.
macro(give_up level reason)
  if(NOT wanted STREQUAL AUTO)
    message(FATAL_ERROR "STATELESS_RNG_ASCEND=${STATELESS_RNG_ASCEND}, but ${reason}")
  endif()
  message(${level} "Not building the Ascend module: ${reason}")
  return()
endmacro()

if(DEFINED ENV{ASCEND_HOME_PATH})
  set(toolkits $ENV{ASCEND_HOME_PATH})
else()
  set(toolkits /usr/local/Ascend/cann /usr/local/Ascend/ascend-toolkit/latest)
endif()
find_program(bisheng bisheng PATHS ${toolkits} NO_DEFAULT_PATH NO_CACHE
             PATH_SUFFIXES bin tools/bisheng_compiler/bin compiler/ccec_compiler/bin)
find_path(acl_include acl/acl.h PATHS ${toolkits} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CACHE)
if(NOT bisheng OR NOT acl_include)
  list(JOIN toolkits " or " places)
  give_up(STATUS "there is no CANN toolkit in ${places}. Source its set_env.sh first.")
endif()

set(simt --npu-arch=dav-3510 --enable-simt -fPIC)
set(compile ${bisheng} ${simt} -std=c++17 -O3 -I${acl_include}
            -c ${CMAKE_CURRENT_SOURCE_DIR}/kernels.asc)

# A toolkit for older chips has the compiler but no SIMT mode, and must not break the install.
execute_process(COMMAND ${compile} -o ${CMAKE_CURRENT_BINARY_DIR}/probe.o
                RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
if(failed)
  message(NOTICE "${log}")
  give_up(WARNING "${bisheng} cannot compile the SIMT kernels, which need CANN 9.1 or later.")
endif()

add_library(ascend_host OBJECT module.c offload_fill.c offload_sample.c session.c ../plan.c
                               ../rom.c)
target_include_directories(ascend_host SYSTEM PRIVATE ${acl_include})
target_compile_options(ascend_host PRIVATE -Wall -Wextra ${exact_arithmetic})

file(GLOB_RECURSE headers ../*.h)
set(library ${CMAKE_CURRENT_BINARY_DIR}/libstateless_rng_ascend.so)
add_custom_command(OUTPUT kernels.o COMMAND ${compile} -o kernels.o DEPENDS kernels.asc ${headers}
                   VERBATIM)
# The toolkit's driver links, as it knows which of its libraries a kernel launch needs.
add_custom_command(
  OUTPUT ${library}
  COMMAND ${bisheng} ${simt} -shared kernels.o $<TARGET_OBJECTS:ascend_host> -lm -lpthread
          -o ${library}
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/kernels.o ascend_host $<TARGET_OBJECTS:ascend_host>
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(ascend ALL DEPENDS ${library})
install(PROGRAMS ${library} DESTINATION stateless_rng)
