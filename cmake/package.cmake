# What `cmake --install` and `cpack` put on a machine. Catalogs are compiled in, so the program finds them anywhere.

set(generated ${PROJECT_BINARY_DIR}/share)
add_custom_command(
  OUTPUT ${generated}/scalecast.1 ${generated}/scalecast.bash
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND scalecast manual > ${generated}/scalecast.1
  COMMAND scalecast completion > ${generated}/scalecast.bash
  DEPENDS scalecast)
add_custom_target(manual ALL DEPENDS ${generated}/scalecast.1 ${generated}/scalecast.bash)

# find_helper in core/files.cpp looks for the helpers from the program's folder, so these two are fixed.
install(TARGETS scalecast DESTINATION bin)
install(TARGETS scalecast-runtime DESTINATION libexec/scalecast)
install(FILES ${generated}/scalecast.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${generated}/scalecast.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME scalecast)
install(DIRECTORY scenarios DESTINATION ${CMAKE_INSTALL_DATADIR}/scalecast)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The scalecast developers" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
    "It measures real kernels and transfers, simulates clusters on SimGrid, and\nrecommends what to rent.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS iproute2)
include(CPack)
