# scalecast_embed(TARGET SYMBOL FILE) defines `std::string_view scalecast::embedded::SYMBOL()`, the file's content,
# so that the program finds its data wherever it is copied.
function(scalecast_embed target symbol file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_${symbol}.cpp)
  file(READ ${file} content)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.cpp.in ${source} @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_sources(${target} PRIVATE ${source})
endfunction()
