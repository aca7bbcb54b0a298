# The CPU kernels: one Python module for each instruction set, so that no wide instruction leaks into a narrower
# build. Without pip: cmake -S . -B build/native, cmake --build it, and cmake --install it with --prefix kernels.
cmake_minimum_required(VERSION 3.18...3.31)
project(boxsieve LANGUAGES CXX)

option(BOXSIEVE_WERROR "Treat warnings as errors" OFF)
set(BOXSIEVE_INSTRUMENT "" CACHE STRING "Flags for sanitizers or a fuzzer, as a list")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

function(add_variant variant)
  set(name _${variant})
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS kernels/boxsieve/native/cpu/module.cpp)
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_compile_definitions(${name} PRIVATE BOXSIEVE_MODULE_NAME=${name})
  # A fused multiply-add rounds once where the contract rounds twice.
  target_compile_options(${name} PRIVATE -O2 -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra
                         $<$<BOOL:${BOXSIEVE_WERROR}>:-Werror> ${BOXSIEVE_INSTRUMENT} ${ARGN})
  target_link_libraries(${name} PRIVATE Threads::Threads ${BOXSIEVE_INSTRUMENT})
  install(TARGETS ${name} LIBRARY DESTINATION boxsieve/running/cpu)
endfunction()

add_variant(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_variant(avx2 -mavx2 -mbmi -mbmi2)
  add_variant(avx512 -mavx512bw -mavx512dq -mavx512vl -mbmi -mbmi2)
endif()
