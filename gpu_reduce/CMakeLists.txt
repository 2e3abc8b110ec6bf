sumbox_layer(gpu_reduce cpu_engine.cpp engines.cpp)
target_link_libraries(sumbox_gpu_reduce PUBLIC sumbox_numeric PRIVATE sumbox_base)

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

# nvcc is called for this one file rather than enabled as a language, which keeps other libraries'
# flags away from it, and its own out of the compile commands that clang's tools read. It keeps the
# PTX that it assembled, for a test to read.
set(object ${CMAKE_CURRENT_BINARY_DIR}/kernel.o)
set(kept ${CMAKE_CURRENT_BINARY_DIR}/nvcc)
file(MAKE_DIRECTORY ${kept})
add_custom_command(
  OUTPUT ${object}
  BYPRODUCTS ${kept}/kernel.ptx
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O2 --expt-relaxed-constexpr
          --fmad=false --ftz=false --prec-div=true
          --gpu-architecture=compute_80 --gpu-code=sm_80,sm_90,compute_80
          -Xcompiler=-fPIC,-fvisibility=hidden "$<$<BOOL:${SUMBOX_WERROR}>:-Werror=all-warnings>"
          -I${PROJECT_SOURCE_DIR} --keep --keep-dir ${kept} -MD -MF ${object}.d
          -c ${CMAKE_CURRENT_SOURCE_DIR}/cuda/kernel.cu -o ${object}
  DEPENDS cuda/kernel.cu
  DEPFILE ${object}.d
  COMMAND_EXPAND_LISTS
  COMMENT "Building CUDA object gpu_reduce/kernel.o")

target_sources(sumbox_gpu_reduce PRIVATE cuda/cuda_engine.cpp cuda/pinned_regions.cpp
               cuda/start.cpp ${object})
# The static runtime looks for the driver when first called, so the box starts without CUDA.
target_link_libraries(sumbox_gpu_reduce PRIVATE CUDA::cudart_static)
# Set only where the engine is built.
set_target_properties(sumbox_gpu_reduce PROPERTIES KERNEL_PTX ${kept}/kernel.ptx)
