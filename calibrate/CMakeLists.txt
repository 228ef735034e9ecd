scalecast_module(calibrate SOURCES *.cpp PUBLIC scalecast_exec scalecast_local)
