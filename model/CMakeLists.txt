scalecast_module(model SOURCES *.cpp zoo/*.cpp PUBLIC scalecast_core PRIVATE Boost::headers)
