if(NOT SUMBOX_BOX)
  return()
endif()

add_library(test_batches STATIC batches.cpp host_grid.cpp)
target_link_libraries(test_batches PUBLIC sumbox_base sumbox_gpu_reduce test_main test_oracle)

sumbox_test(gpu_reduce SOURCES engines_test.cpp kernel_body_test.cpp USES test_batches)

get_target_property(ptx sumbox_gpu_reduce KERNEL_PTX)
if(NOT ptx)
  return()
endif()
find_package(CUDAToolkit REQUIRED QUIET)

# The fake defines all that the engine calls, so the linker leaves out the real runtime and kernel.
sumbox_test(cuda_emulated SOURCES cuda_engine_test.cpp fake_cuda.cpp ptx_test.cpp
            USES test_batches CUDA::toolkit)
target_compile_definitions(test_cuda_emulated PRIVATE SUMBOX_KERNEL_PTX="${ptx}")

sumbox_test(cuda_device SOURCES device_test.cpp USES test_batches CUDA::cudart_static)
set_tests_properties(cuda_device PROPERTIES SKIP_RETURN_CODE 77)
