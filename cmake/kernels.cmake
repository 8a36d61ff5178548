# The kernel library: the code whose speed depends on the instruction set. There is one build for each level, all with one
# SONAME, and the first that a process loads serves the rest of the engine. Each keeps its copies of inline functions local.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(all_levels baseline avx2 avx512)
  set(flags_baseline -march=x86-64 -O2)
  set(flags_avx2 -march=x86-64-v3)
  # GCC 12 warns about its own AVX-512 header. Eigen's AVX-512 product triples the compile time for no gain.
  set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512 -Wno-maybe-uninitialized -Wno-uninitialized
                   -DEIGEN_USE_AVX512_GEMM_KERNELS=0 -DEIGEN_USE_AVX512_TRSM_KERNELS=0)
else()
  set(all_levels baseline)
endif()
set(FASTSGD_LEVELS "${all_levels}" CACHE STRING "Instruction sets to build, from: ${all_levels}")

# Most files take less time to compile than the Eigen templates that they instantiate, so each group is one translation unit.
function(add_unity_group list name)
  list(TRANSFORM ARGN PREPEND "${PROJECT_SOURCE_DIR}/cpp/")
  file(GLOB_RECURSE members CONFIGURE_DEPENDS ${ARGN})
  list(REMOVE_ITEM members ${grouped_sources})
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${name})
  set(${list} ${${list}} ${members} PARENT_SCOPE)
  set(grouped_sources ${grouped_sources} ${members} PARENT_SCOPE)
endfunction()

add_unity_group(core_sources oracle data/outliers.cpp data/column_statistics.cpp)
add_unity_group(kernel_sources data parallel/*.cpp data/*.cpp)
add_unity_group(kernel_sources losses loss/*.cpp penalty/*.cpp model/glm_evaluator.cpp model/predictor_line.cpp
                model/prediction.cpp hessian/row_sampling.cpp hessian/column_quadratic.cpp
                hessian/schur_complement.cpp solver/stochastic/row_kernel.cpp solver/dual/thread_coefficients.cpp)
add_unity_group(kernel_sources algebra linalg/*.cpp solver/subproblem/lasso.cpp online/*_learner.cpp online/stream.cpp
                online/drift_test.cpp online/loss_monitor.cpp online/null_model.cpp online/sort_detector.cpp)

foreach(level IN LISTS FASTSGD_LEVELS)
  add_library(kernels_${level} SHARED ${kernel_sources})
  set_target_properties(kernels_${level} PROPERTIES OUTPUT_NAME fastsgd_kernels LIBRARY_OUTPUT_DIRECTORY kernels/${level}
                        VISIBILITY_INLINES_HIDDEN ON)
  target_compile_definitions(kernels_${level} PRIVATE FASTSGD_KERNELS)
  target_compile_options(kernels_${level} PRIVATE ${flags_${level}} -fno-semantic-interposition)
  target_link_libraries(kernels_${level} PRIVATE $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX> PUBLIC common_options)
  if(LINUX)
    target_link_options(kernels_${level} PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/kernels.map"
                        LINKER:-Bsymbolic LINKER:--no-undefined)
  endif()
  install(TARGETS kernels_${level} DESTINATION fastsgd/kernels/${level})
endforeach()
list(GET FASTSGD_LEVELS 0 linked_level)
