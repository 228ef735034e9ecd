pkg_check_modules(SIMGRID REQUIRED IMPORTED_TARGET simgrid)
scalecast_module(sim SOURCES *.cpp */*.cpp PUBLIC scalecast_plan PRIVATE PkgConfig::SIMGRID Boost::headers)
