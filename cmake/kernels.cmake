# sumbox_kernel(TARGET file.cu) compiles the file into the target.
#
# nvcc is called for each file rather than enabled as a language, which keeps other libraries' flags
# away from it, and its own out of the compile commands that clang's tools read. It keeps the PTX
# that it assembled as nvcc/file.ptx in the build folder, for a test to read.
function(sumbox_kernel target source)
  cmake_path(GET source STEM name)
  set(kept ${PROJECT_BINARY_DIR}/nvcc)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  file(MAKE_DIRECTORY ${kept})
  add_custom_command(
    OUTPUT ${object}
    BYPRODUCTS ${kept}/${name}.ptx
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O2 --expt-relaxed-constexpr
            --fmad=false --ftz=false --prec-div=true
            --gpu-architecture=compute_80 --gpu-code=sm_80,sm_90,compute_80
            -Xcompiler=-fPIC,-fvisibility=hidden
            "$<$<BOOL:${SUMBOX_WERROR}>:-Werror=all-warnings>"
            -I${PROJECT_SOURCE_DIR} --keep --keep-dir ${kept} -MD -MF ${object}.d
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    COMMAND_EXPAND_LISTS
    COMMENT "Building CUDA object ${name}.o")
  target_sources(${target} PRIVATE ${object})
endfunction()

# sumbox_emulated_copy(PROGRAM) links the program's own objects to the tests' fake CUDA
# runtime, as bin/emulated/PROGRAM.
function(sumbox_emulated_copy program)
  add_executable(${program}_emulated $<TARGET_OBJECTS:${program}>)
  get_target_property(libraries ${program} LINK_LIBRARIES)
  target_link_libraries(${program}_emulated PRIVATE fake_cuda ${libraries})
  set_target_properties(${program}_emulated PROPERTIES LINKER_LANGUAGE CXX OUTPUT_NAME ${program}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/emulated)
endfunction()
