"""Measures a function that does one training step, in the caller's own process."""

from __future__ import annotations

import sys
from collections.abc import Callable

from .patches import Patches
from .probe import Options, Probe
from .recording import CannotMeasure, Json


def _probes(patches: Patches, options: Options) -> list[Probe]:
    found: list[Probe] = []

    def watch_torch(_: object) -> None:
        from .torch_steps import TorchProbe

        found.append(TorchProbe(patches.enter_context(Patches()), options, lambda _: None))

    def watch_keras(keras: object) -> None:
        if "tensorflow" in sys.modules:
            from .keras_steps import KerasProbe

            found.append(KerasProbe(patches.enter_context(Patches()), options, lambda _: None, keras))

    patches.when_imported("torch", watch_torch)
    patches.when_imported("keras", watch_keras)
    return found


def record(train_step: Callable[[], object], steps: int | None, batch_size: int | None) -> Json:
    """The profile. Whatever happens, the framework is left as it was."""
    with Patches() as patches:
        probes = _probes(patches, Options(steps, batch_size, caller_ends_steps=True))
        train_step()
        probe = next((probe for probe in probes if probe.training), None)
        if probe is None:
            raise CannotMeasure("the function computed no gradient with PyTorch, or with Keras on TensorFlow")
        probe.end_step()
        while not probe.finished:
            train_step()
            probe.end_step()
        recording = probe.recording()
        probe.add_other_batches(recording)
        return recording.document()
