scalecast_module(predict SOURCES *.cpp PUBLIC scalecast_sim scalecast_formats)
