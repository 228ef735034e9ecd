scalecast_test(large scalecast_advise)
add_dependencies(large_test scalecast)
