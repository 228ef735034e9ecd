scalecast_module(sandbox SOURCES *.cpp PUBLIC scalecast_core)
