scalecast_module(scenario SOURCES *.cpp PUBLIC scalecast_hardware)
scalecast_embed(scalecast_scenario constants ${PROJECT_SOURCE_DIR}/data/constants.yaml)
