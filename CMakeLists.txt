cmake_minimum_required(VERSION 3.25)
project(fastsgd LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "fastsgd needs GCC 12 or later, but found ${CMAKE_CXX_COMPILER_VERSION}: set CXX to a newer compiler")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF) # keeps pybind11 from asking for LTO, which only slows the build
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD ON)

option(FASTSGD_WERROR "Treat compiler warnings as errors" OFF)
option(FASTSGD_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(FASTSGD_TESTS "Build the C++ unit tests, for CTest" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# Eigen comes from the active conda environment, else from the cmeel-eigen wheel, else from the system.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /cmeel.prefix OUTPUT_VARIABLE wheel_prefixes)
if(DEFINED ENV{CONDA_PREFIX})
  list(PREPEND CMAKE_PREFIX_PATH "$ENV{CONDA_PREFIX}")
endif()
find_package(Eigen3 3.4...5 CONFIG REQUIRED HINTS ${wheel_prefixes})
message(STATUS "Using Eigen ${Eigen3_VERSION} from ${Eigen3_DIR}")

find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(WARNING "OpenMP was not found: fastsgd will use one thread")
endif()

add_library(common_options INTERFACE)
target_include_directories(common_options INTERFACE cpp)
target_link_libraries(common_options INTERFACE Eigen3::Eigen)
# Eigen's arrays pass between code for different instruction sets, which must therefore agree on their alignment.
target_compile_definitions(common_options INTERFACE EIGEN_DONT_PARALLELIZE EIGEN_MAX_ALIGN_BYTES=64
                           EIGEN_MAX_STATIC_ALIGN_BYTES=64)
target_compile_options(common_options INTERFACE -Wall -Wextra -Wno-unknown-pragmas -fno-math-errno -ffp-contract=fast
                       $<$<BOOL:${FASTSGD_WERROR}>:-Werror>)
if(FASTSGD_SANITIZE)
  # The checks left out make the kernels tens of times slower, and AddressSanitizer mostly catches the same faults.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all
                 -fno-sanitize=null,pointer-overflow,object-size,vptr -fno-sanitize-address-use-after-scope)
  target_compile_options(common_options INTERFACE ${sanitizers} -O1 -g1)
  target_link_options(common_options INTERFACE ${sanitizers})
endif()

include(cmake/kernels.cmake)

# The rest of the engine is compiled once, for the oldest processor.
add_unity_group(core_sources oracle model/*.cpp hessian/*.cpp certificate/*.cpp oracle/*.cpp)
add_unity_group(core_sources solver solver/*.cpp selection/*.cpp online/*.cpp)
add_library(core OBJECT ${core_sources})
set_target_properties(core PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_options(core PRIVATE $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${FASTSGD_SANITIZE}>>>:-O2>)
target_link_libraries(core PUBLIC kernels_${linked_level})

set(grouped_sources ${grouped_sources} ${PROJECT_SOURCE_DIR}/cpp/bindings/cpu.cpp)
add_unity_group(binding_sources bindings bindings/*.cpp)
pybind11_add_module(_engine ${binding_sources})
target_compile_options(_engine PRIVATE -O1 -Wno-maybe-uninitialized) # at -O1, GCC misjudges Eigen's products
target_link_libraries(_engine PRIVATE core)
set_target_properties(_engine PROPERTIES INSTALL_RPATH "$ORIGIN/kernels/${linked_level}")
if(LINUX)
  target_link_options(_engine PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/module.map")
endif()

Python_add_library(_cpu MODULE WITH_SOABI cpp/bindings/cpu.cpp)
list(JOIN FASTSGD_LEVELS " " built_levels)
target_compile_definitions(_cpu PRIVATE FASTSGD_LEVELS="${built_levels}")
install(TARGETS _engine _cpu DESTINATION fastsgd)

list(TRANSFORM FASTSGD_LEVELS PREPEND kernels_ OUTPUT_VARIABLE kernel_targets)
set_target_properties(${kernel_targets} core _engine PROPERTIES UNITY_BUILD_MODE GROUP)

if(FASTSGD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
