# libboxsieve holds the CPU kernels, the C interface and the ONNX Runtime operator. A thin Python module calls it.
# Without pip: cmake -S . -B build/native, cmake --build it, and cmake --install it with --prefix kernels.
cmake_minimum_required(VERSION 3.18...3.31)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(boxsieve VERSION ${version} LANGUAGES CXX)

option(BOXSIEVE_PYTHON "Build the Python module, and install into its package" ON)
option(BOXSIEVE_WERROR "Treat warnings as errors" OFF)
set(BOXSIEVE_INSTRUMENT "" CACHE STRING "Flags for sanitizers or a fuzzer, as a list")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(native ${PROJECT_SOURCE_DIR}/kernels/boxsieve/native)
# A fused multiply-add rounds once where the contract rounds twice.
set(flags -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra
          $<$<BOOL:${BOXSIEVE_WERROR}>:-Werror> ${BOXSIEVE_INSTRUMENT})

find_package(Threads REQUIRED)
if(BOXSIEVE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  set(json_hint ${nanobind_ROOT}/../../nlohmann_json/include)  # pip puts the build's requirements together.
  set(lib_dir boxsieve/lib)
  set(include_dir boxsieve/include)
else()
  include(GNUInstallDirs)
  set(lib_dir ${CMAKE_INSTALL_LIBDIR})
  set(include_dir ${CMAKE_INSTALL_INCLUDEDIR})
endif()
find_path(NLOHMANN_JSON_DIR nlohmann/json.hpp HINTS ${json_hint} REQUIRED)

# The library

add_library(boxsieve SHARED ${native}/cpu/kernels.cpp ${native}/onnxruntime/operator.cpp
            ${native}/capi/boxsieve.cpp ${native}/capi/program.cpp)
target_include_directories(boxsieve SYSTEM PRIVATE ${NLOHMANN_JSON_DIR})
target_include_directories(boxsieve INTERFACE $<BUILD_INTERFACE:${native}/capi> $<INSTALL_INTERFACE:${include_dir}>)
target_compile_options(boxsieve PRIVATE -O1 ${flags})
target_link_libraries(boxsieve PRIVATE Threads::Threads)
# It is never unloaded, since ONNX Runtime keeps pointers to the operator.
target_link_options(boxsieve PRIVATE LINKER:--version-script=${native}/capi/exports.map LINKER:-z,nodelete
                    ${BOXSIEVE_INSTRUMENT})

# A linker keeps one copy of each inline function, which could hand a wide instruction to a narrow build.
# So a variant is first linked alone, and every symbol but its table is made local.
function(add_variant name)
  add_library(${name} OBJECT ${native}/cpu/variant.cpp)
  target_compile_definitions(${name} PRIVATE BOXSIEVE_VARIANT="${name}" BOXSIEVE_TABLE=kernels_${name})
  target_compile_options(${name} PRIVATE -O2 ${flags} -fvisibility=hidden -fno-lto
                         $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique> ${ARGN})
  add_custom_command(OUTPUT ${name}.o DEPENDS ${name} $<TARGET_OBJECTS:${name}> VERBATIM
                     COMMAND ${CMAKE_LINKER} -r --force-group-allocation -o ${name}.o $<TARGET_OBJECTS:${name}>
                     COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=kernels_${name} ${name}.o)
  target_sources(boxsieve PRIVATE ${name}.o)
endfunction()

add_variant(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_variant(avx2 -mavx2 -mf16c -mbmi -mbmi2)
  add_variant(avx512 -mavx512bw -mavx512dq -mavx512vl -mbmi -mbmi2)
endif()

install(TARGETS boxsieve EXPORT boxsieve LIBRARY DESTINATION ${lib_dir})
install(FILES ${native}/capi/boxsieve.h DESTINATION ${include_dir})
install(EXPORT boxsieve NAMESPACE boxsieve:: FILE boxsieveConfig.cmake DESTINATION ${lib_dir}/cmake/boxsieve)
file(RELATIVE_PATH include_from_lib /${lib_dir} /${include_dir})
configure_file(${native}/capi/boxsieve.pc.in boxsieve.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/boxsieve.pc DESTINATION ${lib_dir}/pkgconfig)

# The Python module

if(BOXSIEVE_PYTHON)
  set(CMAKE_UNITY_BUILD ON)  # Most of the time for each of nanobind's files goes on the same headers.
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  nanobind_add_module(_kernels STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${native}/cpu/module.cpp)
  target_compile_options(_kernels PRIVATE -O2 ${flags})
  target_link_libraries(_kernels PRIVATE boxsieve Threads::Threads ${CMAKE_DL_LIBS})
  # The old kind of search path comes before LD_LIBRARY_PATH, where another release's library may be.
  target_link_options(_kernels PRIVATE LINKER:--disable-new-dtags ${BOXSIEVE_INSTRUMENT})
  set_target_properties(_kernels PROPERTIES INSTALL_RPATH $ORIGIN/../../lib)
  install(TARGETS _kernels LIBRARY DESTINATION boxsieve/running/cpu)
endif()
