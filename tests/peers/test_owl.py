"""OWL-ViT and OWLv2, small and with random weights, beside transformers' own steps."""

import numpy as np
import pytest
import torch
import transformers

import boxsieve
from tests.peers.yolo_models import PHOTO

SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.mark.parametrize("family", ["OwlViT", "Owlv2"])
def test_an_owl_gives_transformers_detections(family, tmp_path):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        text_config=SMALL, vision_config=SMALL | {"image_size": 96, "patch_size": 16}, projection_dim=32
    )
    model = getattr(transformers, f"{family}ForObjectDetection")(config).eval()
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.2)
    processor = getattr(transformers, f"{family}ImageProcessor")(size={"height": 96, "width": 96})
    with torch.no_grad():
        outputs = model(input_ids=torch.randint(1, 999, (3, 8)), **processor(PHOTO, return_tensors="pt"))
    size = PHOTO.shape[:2]
    [theirs] = processor.post_process_object_detection(outputs, 0.1, [size])
    config.to_json_file(tmp_path / "config.json")
    head = boxsieve.Head.from_transformers(tmp_path / "config.json")
    assert head == boxsieve.Head.from_transformers(config)
    [ours] = boxsieve.postprocess(outputs, head, score_threshold=0.1, image_sizes=[size])

    # A box that lies wholly in OWLv2's padding is none of ours.
    order = [at for at in theirs["scores"].argsort(descending=True) if theirs["boxes"][at, 1] < size[0]]
    assert len(order) > 10
    assert ours.classes.tolist() == theirs["labels"][order,].tolist()
    np.testing.assert_allclose(ours.scores, theirs["scores"][order,], atol=1e-6)
    np.testing.assert_allclose(ours.boxes, theirs["boxes"][order,].numpy().clip(0, size[::-1] * 2), atol=1e-3)
