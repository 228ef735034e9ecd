scalecast_module(model SOURCES *.cpp zoo/*.cpp PUBLIC scalecast_core PRIVATE Boost::headers)
scalecast_embed(scalecast_model decoders ${PROJECT_SOURCE_DIR}/data/decoders.csv)
