# scalecast_embed(TARGET SYMBOL FILE) defines `std::string_view scalecast::embedded::SYMBOL()`, the file's content,
# so that the program finds its data wherever it is copied.
function(scalecast_embed target symbol file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_${symbol}.cpp)
  file(READ ${file} content)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.cpp.in ${source} @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_sources(${target} PRIVATE ${source})
endfunction()

# scalecast_embed_folder(TARGET SYMBOL PATTERN) does the same for several files. Each follows a form feed and a line with
# its name.
function(scalecast_embed_folder target symbol pattern)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_${symbol}.cpp)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  string(ASCII 12 form_feed)
  set(content "")
  foreach(file ${files})
    cmake_path(GET file FILENAME name)
    file(READ ${file} text)
    string(APPEND content "${form_feed}${name}\n${text}")
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.cpp.in ${source} @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  target_sources(${target} PRIVATE ${source})
endfunction()
