# libsumbox loads this only when SUMBOX_DPDK is set, and so needs no DPDK itself.
add_library(sumbox_dpdk MODULE module.cpp)
target_link_libraries(sumbox_dpdk PRIVATE
  sumbox_worker sumbox_net_dpdk sumbox_ethernet sumbox_xdp PkgConfig::DPDK)
target_link_options(sumbox_dpdk PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
install(TARGETS sumbox_dpdk DESTINATION ${CMAKE_INSTALL_LIBDIR})
