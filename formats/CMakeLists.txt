find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(ZLIB REQUIRED)
scalecast_find_archive(IOSTREAMS_ARCHIVE boost_iostreams)
scalecast_find_archive(RE2_ARCHIVE re2)

scalecast_module(formats SOURCES *.cpp logs/*.cpp settings/*.cpp transformers/*.cpp PUBLIC scalecast_scenario
                 PRIVATE nlohmann_json::nlohmann_json onnx_proto ${IOSTREAMS_ARCHIVE} ${RE2_ARCHIVE} ZLIB::ZLIB)
scalecast_embed(scalecast_formats model_types ${PROJECT_SOURCE_DIR}/data/model_types.yaml)
