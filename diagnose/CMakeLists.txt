scalecast_module(diagnose SOURCES *.cpp PUBLIC scalecast_advise)
