scalecast_test(plan scalecast_plan)
