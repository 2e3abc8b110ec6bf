# The wheel's copy of libsumbox. It carries its own C++ runtime, since Conda's may be older.
target_link_options(sumbox PRIVATE -static-libstdc++ -s)
target_compile_definitions(sumbox PRIVATE SUMBOX_EXPORT_STAGING)
install(FILES $<TARGET_FILE:sumbox> DESTINATION sumbox RENAME libsumbox.so COMPONENT python)

# In a folder of its own, which sumbox-run adds to LD_LIBRARY_PATH.
target_link_options(nccl-net-sumbox PRIVATE -static-libstdc++ -s)
install(TARGETS nccl-net-sumbox DESTINATION sumbox/nccl COMPONENT python)

foreach(program sumbox-check sumbox-why)
  target_link_options(${program} PRIVATE -static-libstdc++ -s)
  install(TARGETS ${program} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endforeach()
