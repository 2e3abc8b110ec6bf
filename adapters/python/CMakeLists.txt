# The wheel's copy of libsumbox. It carries its own C++ runtime, since Conda's may be older.
target_link_options(sumbox PRIVATE -static-libstdc++ -s)
install(FILES $<TARGET_FILE:sumbox> DESTINATION sumbox RENAME libsumbox.so COMPONENT python)

foreach(program sumbox-check sumbox-why)
  target_link_options(${program} PRIVATE -static-libstdc++ -s)
  install(TARGETS ${program} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endforeach()
