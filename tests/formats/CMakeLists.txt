find_package(ZLIB REQUIRED)
scalecast_test(formats ZLIB::ZLIB)
add_dependencies(formats_test scalecast)
