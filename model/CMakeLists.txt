find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(ZLIB REQUIRED)

scalecast_module(model SOURCES *.cpp */*.cpp PUBLIC scalecast_core PRIVATE Boost::headers nlohmann_json::nlohmann_json
                 onnx_proto ZLIB::ZLIB)
foreach(file gpus.csv instances.csv constants.yaml kernel_model.yaml)
  cmake_path(GET file STEM symbol)
  scalecast_embed(scalecast_model ${symbol} ${PROJECT_SOURCE_DIR}/data/${file})
endforeach()
