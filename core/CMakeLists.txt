scalecast_module(core SOURCES *.cpp PUBLIC fmt::fmt PRIVATE yaml-cpp)
