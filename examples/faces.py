"""From a photo to a picture. In the project's root: pip install onnxruntime; python examples/faces.py"""

import onnxruntime

import boxsieve

head = boxsieve.Head.from_onnx("examples/sample/yunet.onnx")
photo = boxsieve.open_photo("examples/sample/faces.jpg")
image = head.normalize(head.prepare(photo)).transpose(2, 0, 1)[None]
outputs = onnxruntime.InferenceSession("examples/sample/yunet.onnx").run(None, {"input": image})
found = boxsieve.postprocess(outputs, head, score_threshold=0.6, image_sizes=[(photo.height, photo.width)])
found[0].draw(photo).save("faces.png")
