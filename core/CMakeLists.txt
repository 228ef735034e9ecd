find_package(cereal REQUIRED)

scalecast_module(core SOURCES *.cpp PUBLIC fmt::fmt cereal::cereal PRIVATE yaml-cpp nlohmann_json::nlohmann_json)
