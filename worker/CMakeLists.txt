include(CMakePackageConfigHelpers)

add_subdirectory(check)
add_subdirectory(core)
add_subdirectory(runtime)

add_library(sumbox SHARED runtime/api.cpp)
target_link_libraries(sumbox PRIVATE sumbox_worker)
target_include_directories(sumbox PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
# The progress thread outlives every group, so the library must never be unloaded.
target_link_options(sumbox PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map LINKER:-z,nodelete)
set_target_properties(sumbox PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 PUBLIC_HEADER include/sumbox.h)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sumbox)
install(TARGETS sumbox EXPORT sumbox INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT sumbox NAMESPACE sumbox:: FILE sumbox-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(sumbox-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sumbox-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(sumbox.pc.in sumbox.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sumbox.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
