# cmake -S . -B build -DCMAKE_PREFIX_PATH="FOLDER_OF_BOXSIEVE;FOLDER_OF_ONNX_RUNTIME" && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(boxsieve_examples LANGUAGES C CXX)

find_package(boxsieve REQUIRED)
add_executable(run_program run_program.c)
target_link_libraries(run_program PRIVATE boxsieve::boxsieve)

find_path(ORT_INCLUDE onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ORT_LIBRARY onnxruntime)
if(ORT_INCLUDE AND ORT_LIBRARY)
  add_executable(run_model run_model.cpp)
  target_compile_features(run_model PRIVATE cxx_std_17)
  target_include_directories(run_model SYSTEM PRIVATE ${ORT_INCLUDE})
  target_link_libraries(run_model PRIVATE ${ORT_LIBRARY})
endif()
