scalecast_test(core)
