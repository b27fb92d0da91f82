"""Builds a real three-class ONNX model from MiniLM, to stand in where the default cannot be downloaded."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from tokenizers import Tokenizer

ENCODER = "Xenova/all-MiniLM-L6-v2"
EXAMPLES = {
    "negative": [
        "This is terrible.",
        "I hate this, it never works.",
        "Awful service, I am furious.",
        "Useless!",
    ],
    "neutral": ["What time is it?", "List my orders.", "The meeting is on Monday.", "Change the address."],
    "positive": ["This is wonderful.", "I love it, thank you!", "Great service, I am delighted.", "Perfect!"],
}


def build(folder):
    """Adds mean pooling, and a head that measures the likeness to each label's examples."""
    weights = hf_hub_download(ENCODER, "onnx/model_quantized.onnx")
    shutil.copy(hf_hub_download(ENCODER, "tokenizer.json"), folder / "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    encoder = onnxruntime.InferenceSession(weights)

    def embed(text):
        ids = np.array([tokenizer.encode_batch([text], padding=None)[0].ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return encoder.run(None, feed)[0][0].mean(axis=0)

    centres = np.array([np.mean([embed(text) for text in texts], axis=0) for texts in EXAMPLES.values()])
    centres -= centres.mean(axis=0)
    model = onnx.load(weights)
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(centres.T.astype(np.float32), "head"))
    graph.node.append(helper.make_node("ReduceMean", [graph.output[0].name], ["mean"], axes=[1], keepdims=0))
    graph.node.append(helper.make_node("MatMul", ["mean", "head"], ["logits"]))
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 3]))
    onnx.save(model, folder / "model.onnx")
    (folder / "config.json").write_text(json.dumps({"id2label": dict(enumerate(EXAMPLES))}))
    return folder
