scalecast_test(model scalecast_train)
