scalecast_module(node SOURCES *.cpp PUBLIC scalecast_plan scalecast_rpc scalecast_exec)
# Summing gradients is on the path of every byte.
set_source_files_properties(server.cpp ring.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
