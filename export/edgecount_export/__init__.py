"""The workstation side of edgecount: datasets, networks, training and ONNX export."""
