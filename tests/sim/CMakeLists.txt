scalecast_test(sim scalecast_advise)
