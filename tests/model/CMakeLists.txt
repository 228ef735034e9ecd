scalecast_test(model scalecast_plan)
