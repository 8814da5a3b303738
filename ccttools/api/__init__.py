"""The public API: `Model`, `Fit`, `load`, the presets and the default model."""
