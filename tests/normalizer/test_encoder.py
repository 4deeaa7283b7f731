import shutil

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from fhirqa.errors import DataError
from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER, OnnxEncoder, load_encoder


@pytest.fixture
def broken_folder(tmp_path):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/model_quantized.onnx").write_text("not a model")
    return tmp_path


def test_default_encoder_gives_unit_vectors_that_follow_meaning():
    vectors = load_encoder().encode(["kidney failure", "renal failure", "broken ankle", "", "word " * 1000])
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1] * 5, abs=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3


def test_a_vector_does_not_depend_on_its_neighbours():
    together = OnnxEncoder(DEFAULT_ENCODER).encode(["a much longer phrase than the other", "asthma"])
    assert np.array_equal(together[1], load_encoder().encode(["asthma"])[0])


@pytest.mark.parametrize("tokenizer", [None, "{"], ids=["missing", "corrupt"])
def test_a_folder_with_a_bad_tokenizer_is_a_data_error(broken_folder, tokenizer):
    if tokenizer:
        (broken_folder / "tokenizer.json").write_text(tokenizer)
    with pytest.raises(DataError, match=r"tokenizer\.json: not a usable encoder file"):
        load_encoder(str(broken_folder)).encode(["asthma"])


def test_a_folder_with_bad_weights_is_a_data_error(broken_folder):
    load_encoder().encode(["asthma"])  # puts the tokenizer in the cache
    shutil.copy(hf_hub_download(DEFAULT_ENCODER, "tokenizer.json", local_files_only=True), broken_folder)
    with pytest.raises(DataError, match=r"model_quantized\.onnx: not a usable encoder file"):
        load_encoder(str(broken_folder)).encode(["asthma"])


def test_bulk_encoding_gives_the_same_vectors():
    encoder, texts, seen = load_encoder(), ["asthma", "heart failure", "asthma", "gout"], []
    assert (encoder.encode_bulk(texts, seen.append) == encoder.encode(texts)).all()
    assert seen[-1] == len(texts)
    assert encoder.encode_bulk([]).shape == (0, 384)


@pytest.mark.parametrize("name", ["", "absent"])
def test_a_slip_in_a_folders_name_is_not_taken_for_a_model_on_the_hub(tmp_path, name):
    with pytest.raises(DataError, match="not an encoder; give --encoder a folder"):
        load_encoder(str(tmp_path / name)).encode(["asthma"])
