find_package(ZLIB REQUIRED)
scalecast_test(formats scalecast_reports ZLIB::ZLIB)
add_dependencies(formats_test scalecast)
