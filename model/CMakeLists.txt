scalecast_module(model SOURCES *.cpp */*.cpp PUBLIC scalecast_core PRIVATE Boost::headers nlohmann_json::nlohmann_json)
