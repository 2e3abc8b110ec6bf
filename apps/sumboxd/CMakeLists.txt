add_executable(sumboxd main.cpp)
target_link_libraries(sumboxd PRIVATE sumbox_machine_check sumbox_server CLI11::CLI11)
install(TARGETS sumboxd)

if(SUMBOX_TESTS AND COMMAND sumbox_emulated_copy)  # where CUDA is built
  sumbox_emulated_copy(sumboxd)
endif()
