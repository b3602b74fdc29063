cmake_minimum_required(VERSION 3.26)
project(stateless_rng LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_subdirectory(src)
add_subdirectory(src/ascend)

option(STATELESS_RNG_PYTHON "Build the Python extensions, not just the C core" ON)
if(NOT STATELESS_RNG_PYTHON)
  add_subdirectory(tests/native)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
if(SKBUILD_SABI_VERSION)
  set(abi USE_SABI ${SKBUILD_SABI_VERSION})
endif()

file(GLOB modules CONFIGURE_DEPENDS stateless_rng/*.pyx)
foreach(source ${modules})
  cmake_path(GET source STEM module)
  add_custom_command(
    OUTPUT ${module}.c
    COMMAND Python::Interpreter -P -m cython -3 --depfile --directive freethreading_compatible=True
            --directive auto_pickle=False ${source} -o ${CMAKE_CURRENT_BINARY_DIR}/${module}.c
    DEPENDS ${source}
    DEPFILE ${module}.c.dep
    WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
    VERBATIM)
  python_add_library(${module} MODULE ${abi} WITH_SOABI ${module}.c)
  target_include_directories(${module} PRIVATE src)
  target_compile_definitions(${module} PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION
                                               NPY_TARGET_VERSION=NPY_2_0_API_VERSION)
  target_compile_options(${module} PRIVATE -O2 $<$<C_COMPILER_ID:GNU>:-ftree-vectorize> ${exact_arithmetic})
  target_link_libraries(${module} PRIVATE Python::NumPy)
  install(TARGETS ${module} DESTINATION stateless_rng)
endforeach()

# One module holds the C core; the others reach it through _core.pxd.
target_link_libraries(_core PRIVATE core)
