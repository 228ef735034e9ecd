"""Measures a function in its own process, and prints whether training then goes on as it would have."""

import json

import keras
import numpy
import scalecast

samples, labels = numpy.ones((8, 20), "float32"), numpy.ones((8, 5), "float32")
models = [keras.Sequential([keras.Input((20,)), keras.layers.Dense(5)]) for _ in range(2)]
models[1].set_weights(models[0].get_weights())
for model in models:
    model.compile(keras.optimizers.Adam(), "mse")

same = []
for _ in range(2):  # First the optimizer has no state yet, and then it has.
    scalecast.measure(lambda: models[0].train_on_batch(samples, labels), steps=3)
    for model in models:
        model.train_on_batch(samples, labels)
    same.append(all(map(numpy.array_equal, *(model.get_weights() for model in models))))
print(json.dumps(same))
