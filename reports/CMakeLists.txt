scalecast_module(reports SOURCES *.cpp PUBLIC scalecast_advise PRIVATE nlohmann_json::nlohmann_json)
