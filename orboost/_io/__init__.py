"""Writing and reading models: the model file, pickles and ONNX graphs."""
