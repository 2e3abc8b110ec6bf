# The wheel's copy of libsumbox. It carries its own C++ runtime, since Conda's may be older.
target_link_options(sumbox PRIVATE -static-libstdc++ -s)
install(FILES $<TARGET_FILE:sumbox> DESTINATION sumbox RENAME libsumbox.so COMPONENT python)

target_link_options(sumbox-why PRIVATE -static-libstdc++ -s)
install(TARGETS sumbox-why DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
