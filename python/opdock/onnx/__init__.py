"""ONNX's standard interface to opdock, in `opdock.onnx.backend`. It needs the package onnx."""
