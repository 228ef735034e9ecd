"""Ways to train with Keras. Usage: keras_loops.py NAME."""

import json
import sys
import time

import keras
import numpy
import tensorflow as tf
from keras import layers


def attends():
    ids = keras.Input((12,), dtype="int32")
    x = layers.Embedding(500, 16, name="words")(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
    x = layers.Dense(8, trainable=False, name="frozen")(layers.LSTM(8)(x))
    return keras.Model(ids, layers.Dense(1)(x))


def small():
    model = keras.Sequential([keras.Input((20,)), layers.Dense(30), layers.BatchNormalization(), layers.Dense(1)])
    model.compile("adam", "mse")
    return model


def own_loop():
    model, optimizer = attends(), keras.optimizers.Adam()

    @tf.function
    def step(ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(ids, training=True))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_weights), model.trainable_weights))

    for ids in tf.data.Dataset.from_tensors(tf.random.uniform((6, 12), 0, 500, tf.int32)).repeat():
        step(ids)


def two_towers():
    class Towers(keras.Model):
        def __init__(self):
            super().__init__()
            self.users, self.items = layers.Embedding(20_000, 8), layers.Embedding(10_000, 8)

        def call(self, ids):
            return tf.matmul(self.users(ids[:, 0]), self.items(ids[:, 1]), transpose_b=True)

    model, batch = Towers(), (tf.random.uniform((16, 2), 0, 10_000, tf.int32), tf.range(16))
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(tf.data.Dataset.from_tensors(batch).repeat().prefetch(2), steps_per_epoch=1000, verbose=0)


def accumulates():
    def wait(batch, logs):
        time.sleep(0.05)

    model = small()
    model.compile(keras.optimizers.Adam(gradient_accumulation_steps=4), "mse")
    waiting = keras.callbacks.LambdaCallback(on_train_batch_end=wait)
    model.fit(numpy.ones((8000, 20)), numpy.ones(8000), batch_size=8, callbacks=[waiting], verbose=0)


def input_that_keeps_up():
    def load(_):
        time.sleep(0.02)
        return numpy.ones((8, 20), "float32")

    def batch(number):
        return tf.ensure_shape(tf.numpy_function(load, [number], tf.float32), (8, 20)), tf.ones((8, 1))

    waiting = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: time.sleep(0.1))
    small().fit(tf.data.Dataset.range(1000).map(batch).prefetch(2), callbacks=[waiting], verbose=0)


def slow_input():
    def batches():
        while True:
            time.sleep(0.1)
            yield numpy.ones((8, 20), "float32"), numpy.ones((8, 1), "float32")

    small().fit(batches(), steps_per_epoch=1000, verbose=0)


def saves():
    saving = keras.callbacks.ModelCheckpoint("best.keras")
    small().fit(numpy.ones((32, 20)), numpy.ones(32), batch_size=8, epochs=1000, callbacks=[saving], verbose=0)


def function():
    import scalecast

    model, samples = small(), numpy.ones((8, 20), "float32")
    print(json.dumps(scalecast.measure(lambda: model.train_on_batch(samples, samples[:, 0]), steps=5).to_dict()))


globals()[sys.argv[1]]()
