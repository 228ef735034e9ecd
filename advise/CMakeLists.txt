scalecast_module(advise SOURCES *.cpp PUBLIC scalecast_predict)
scalecast_embed(scalecast_advise setting_names ${PROJECT_SOURCE_DIR}/data/setting_names.yaml)
