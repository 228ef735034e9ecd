pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc)
scalecast_module(rpc SOURCES *.cpp PUBLIC scalecast_model Threads::Threads PRIVATE PkgConfig::GRPC)
set_source_files_properties(narrow_floats.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
