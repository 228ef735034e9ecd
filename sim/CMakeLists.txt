pkg_check_modules(SIMGRID REQUIRED IMPORTED_TARGET simgrid)
scalecast_module(sim SOURCES *.cpp PUBLIC scalecast_plan PRIVATE PkgConfig::SIMGRID)
