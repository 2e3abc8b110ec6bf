# What is installed beside the programs. scripts/package sorts it into Debian packages.
add_subdirectory(man)
if(SKBUILD)
  return()
endif()

set(share ${CMAKE_INSTALL_DATADIR}/sumbox)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
        DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples
        DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN __pycache__ EXCLUDE)
# By their endings, since people make their tokens beside the examples.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/config DESTINATION ${share}
        FILES_MATCHING REGEX "\\.(conf|json|yaml)$")
install(FILES wireshark/sumbox.lua DESTINATION ${CMAKE_INSTALL_LIBDIR}/wireshark/plugins)
# One copy for each role, since two packages cannot own the same file.
install(FILES sysctl.conf DESTINATION lib/sysctl.d RENAME 00-00-sumbox-worker.conf)

if(SUMBOX_BOX)
  install(FILES sysctl.conf DESTINATION lib/sysctl.d RENAME 00-00-sumbox-box.conf)
  install(FILES systemd/sumboxd.service DESTINATION lib/systemd/system)
  install(FILES systemd/sumbox.sysusers DESTINATION lib/sysusers.d RENAME sumbox.conf)
  install(DIRECTORY systemd/drop-ins/ DESTINATION ${share}/systemd)
endif()
