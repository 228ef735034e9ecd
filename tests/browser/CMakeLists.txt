scalecast_test(browser)
add_dependencies(browser_test scalecast)
