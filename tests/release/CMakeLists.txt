scalecast_test(release)
add_dependencies(release_test scalecast)
