# Programs that exercise the C core without Python, so that they can run under an emulator.

add_executable(digests digests.c)
target_link_libraries(digests PRIVATE core)

add_executable(soft_fma soft_fma.c)
target_compile_options(soft_fma PRIVATE ${exact_arithmetic})
target_link_libraries(soft_fma PRIVATE core)

option(EMULATE_AVX512 "Compile the AVX-512 kernels for AVX2, through SIMDe" OFF)
if(EMULATE_AVX512)
  get_target_property(options kernels_avx2 COMPILE_OPTIONS)
  set_target_properties(kernels_avx512 PROPERTIES COMPILE_OPTIONS "${options};-O1;-w;-Wno-psabi")
  target_include_directories(kernels_avx512 PRIVATE emulated_avx512)
  target_compile_definitions(digests PRIVATE EMULATE_AVX512)
endif()

get_property(instruction_sets GLOBAL PROPERTY instruction_sets)
foreach(isa ${instruction_sets})
  add_executable(every_word_${isa} EXCLUDE_FROM_ALL every_word.c ../../src/rom.c)
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
    set_property(TARGET every_word_${isa} PROPERTY ${property}
                 $<TARGET_PROPERTY:kernels_${isa},${property}>)
  endforeach()
  target_include_directories(every_word_${isa} PRIVATE ../../src)
  target_link_libraries(every_word_${isa} PRIVATE m)
endforeach()
