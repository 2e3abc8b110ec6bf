find_package(Threads REQUIRED)

sumbox_layer(gpu_reduce cpu_engine.cpp engines.cpp gpu_account.cpp roofline.cpp split.cpp
             split_engine.cpp trial.cpp)
target_link_libraries(sumbox_gpu_reduce PUBLIC sumbox_base sumbox_numeric PRIVATE Threads::Threads)

if(SUMBOX_CUDA)
  find_package(CUDAToolkit 12 QUIET)  # the first that compiles C++20
endif()

if(NOT SUMBOX_CUDA OR NOT CUDAToolkit_FOUND)
  if(SUMBOX_CUDA)
    message(STATUS "The CUDA engine is left out: no CUDA Toolkit 12 or later was found")
  else()
    message(STATUS "The CUDA engine is left out: SUMBOX_CUDA is off")
  endif()
  target_sources(sumbox_gpu_reduce PRIVATE no_cuda.cpp)
  return()
endif()

message(STATUS "The CUDA engine is built with CUDA ${CUDAToolkit_VERSION}")

include(${PROJECT_SOURCE_DIR}/cmake/kernels.cmake)
sumbox_kernel(sumbox_gpu_reduce cuda/kernel.cu)
target_sources(sumbox_gpu_reduce PRIVATE cuda/cuda_engine.cpp cuda/gpus.cpp cuda/job_table.cpp
               cuda/pinned_regions.cpp cuda/resources.cpp)
# The static runtime looks for the driver when first called, so the box starts without CUDA.
target_link_libraries(sumbox_gpu_reduce PRIVATE CUDA::cudart_static)
set_target_properties(sumbox_gpu_reduce PROPERTIES HAS_CUDA ON)
