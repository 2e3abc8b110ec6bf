find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(sumbox-bench)
if(SUMBOX_BOX)
  add_subdirectory(sumboxctl)
  add_subdirectory(sumboxd)
endif()
