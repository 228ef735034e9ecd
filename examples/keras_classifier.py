"""An image classifier with Keras's `fit` on TensorFlow, on made-up images."""

import argparse
import time

import keras
import tensorflow as tf
from keras import layers


def classifier() -> keras.Model:
    blocks = [
        layer
        for width in (16, 32, 64)
        for layer in (layers.Conv2D(width, 3, padding="same", activation="relu"), layers.MaxPooling2D())
    ]
    head = [layers.Flatten(), layers.Dense(256, activation="relu"), layers.Dense(10)]
    return keras.Sequential([keras.Input((32, 32, 3)), *blocks, *head], name="classifier")


def images(batch_size: int) -> tf.data.Dataset:
    made = (tf.random.normal((1024, 32, 32, 3)), tf.random.uniform((1024,), 0, 10, tf.int32))
    return tf.data.Dataset.from_tensor_slices(made).repeat().batch(batch_size, drop_remainder=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    model = classifier()
    model.compile(keras.optimizers.SGD(), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    log = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: print(f"step {step} loss {logs['loss']:.3f} at {time.perf_counter():.4f}")
    )
    model.fit(images(options.batch_size), steps_per_epoch=options.steps, callbacks=[log], verbose=0)
    model.save("classifier.keras")


if __name__ == "__main__":
    main()
