scalecast_module(local SOURCES *.cpp PUBLIC scalecast_node)
