scalecast_module(train SOURCES *.cpp strategies/*.cpp PUBLIC scalecast_model)
