- id: onnxfit-lint
  name: onnxfit lint
  description: Find faults in the shapes and sampling nodes of ONNX models
  entry: onnxfit lint
  language: python
  files: (?i)\.onnx$
  require_serial: true
