scalecast_test(model)
