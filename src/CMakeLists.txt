# The C core, as the static library `core`.

set(kernels buffer.c ema.c integers.c permutation.c philox.c race.c sample.c)

if(MSVC AND NOT CMAKE_C_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "The core needs GCC's vector extensions: build with clang-cl (-T ClangCL)")
endif()

# The bits depend on which operations are fused, and on nothing being reordered.
set(exact_arithmetic -fno-fast-math -ffp-contract=off -fno-math-errno -fno-strict-aliasing)
if(MSVC)
  list(TRANSFORM exact_arithmetic PREPEND /clang:)
else()
  add_compile_options(-Wall -Wextra)
endif()
set(exact_arithmetic ${exact_arithmetic} PARENT_SCOPE)
add_compile_options(${exact_arithmetic})

add_library(core STATIC describe.c dispatch.c plan.c rom.c threads.c)
target_include_directories(core PUBLIC .)
find_package(Threads REQUIRED)
target_link_libraries(core PUBLIC Threads::Threads $<$<NOT:$<PLATFORM_ID:Windows>>:m>)

# Left to itself, GCC undoes the interleaving of independent chains that the stages spell out, and
# turns copying loops into calls.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  set(keep_loops_as_written -fno-tree-ter -fno-tree-reassoc -fno-tree-loop-distribute-patterns)
endif()

function(add_instruction_set isa)
  add_library(kernels_${isa} OBJECT ${kernels})
  target_compile_definitions(kernels_${isa} PRIVATE SR_ISA=${isa} SR_ISA_${isa})
  target_compile_options(kernels_${isa} PRIVATE ${keep_loops_as_written} ${ARGN})
  target_sources(core PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
  set_property(GLOBAL APPEND PROPERTY instruction_sets ${isa})
endfunction()

include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" targets_x86_64)
check_symbol_exists(__aarch64__ "" targets_aarch64)

add_instruction_set(scalar)
if(targets_x86_64)
  # The last flag has GCC load a constant from memory instead of rebuilding it inside a loop.
  set(avx2 -mavx2 -mfma -mf16c $<$<C_COMPILER_ID:GNU>:-mtune-ctrl=^inter_unit_moves_to_vec>)
  add_instruction_set(avx2 ${avx2})
  add_instruction_set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(targets_aarch64)
  add_instruction_set(neon)
endif()
