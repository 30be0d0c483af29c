"""Make a model for one call, and ask which sizes it accepts."""

import onnxfit

model = onnxfit.make("pad", {"input": ["batch", 80, "frames"]}, pad=[3, 3], mode="reflect")
report = onnxfit.check(model).to_dict()
print(report["tensors"]["output"]["shape"])
print([condition["expression"] for condition in report["conditions"]])
print(onnxfit.check(model, dims={"frames": range(10, 3001)}).verdict)
