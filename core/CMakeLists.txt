scalecast_module(core SOURCES *.cpp PUBLIC fmt::fmt PRIVATE yaml-cpp nlohmann_json::nlohmann_json)
