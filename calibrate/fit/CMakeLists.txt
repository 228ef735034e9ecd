# A target of its own, because predictions need it and must not load the runtime's libraries.
scalecast_module(fit SOURCES *.cpp PUBLIC scalecast_sim)
