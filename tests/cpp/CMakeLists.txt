find_package(doctest CONFIG REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS test_*.cpp extensions/*.cpp)
add_executable(unit_tests ${test_sources})
set_target_properties(unit_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE core doctest::doctest)
target_compile_definitions(unit_tests PRIVATE DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN) # all the files are one translation unit

foreach(suite linalg line_search losses penalties solver_plan oracles)
  add_test(NAME ${suite} COMMAND unit_tests --test-suite=${suite})
endforeach()
