find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(ZLIB REQUIRED)

scalecast_module(formats SOURCES *.cpp PUBLIC scalecast_scenario PRIVATE nlohmann_json::nlohmann_json onnx_proto ZLIB::ZLIB)
