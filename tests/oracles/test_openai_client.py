"""OpenAI's own client talks to a process of `tinyct serve`."""

import numpy as np
import openai
import pytest

from helpers import TEXTS, tiny_cross_encoder, tiny_encoder
from serving.server_process import serving
from tinyct.models.pooling import Normalize

ENCODER = tiny_encoder()
ENCODER.layers = [Normalize()]
ENCODER.prompts = {"query": "but "}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    ENCODER.save(folder / "tiny")
    tiny_cross_encoder().save(folder / "cross")
    with serving(folder / "tiny", "--rerank", folder / "cross", key="secret") as (_, port):
        direct = openai.DefaultHttpxClient(trust_env=False)  # through no proxy
        url = f"http://127.0.0.1:{port}/v1"
        with openai.OpenAI(base_url=url, api_key="secret", max_retries=0, http_client=direct) as client:
            yield client


@pytest.mark.parametrize(
    ("asked", "keywords"),
    [
        ({}, {}),  # the client asks for base64, and decodes it
        ({"encoding_format": "float"}, {}),
        ({"dimensions": 8}, {"truncate_dim": 8, "normalize_embeddings": True}),
        ({"extra_body": {"input_type": "query"}}, {"prompt_name": "query"}),
    ],
)
def test_the_vectors_are_those_of_encode(client, asked, keywords):
    answer = client.embeddings.create(model="tiny", input=TEXTS, **asked)
    type(answer).model_validate(answer.to_dict())  # the client itself checks no field
    vectors = [row.embedding for row in answer.data]
    np.testing.assert_allclose(vectors, ENCODER.encode(TEXTS, **keywords), atol=1e-5)


def test_usage_the_models_and_rerank(client):
    usage = client.embeddings.create(model="tiny", input=TEXTS[0]).usage
    assert usage.prompt_tokens == usage.total_tokens == len(ENCODER.tokenizer.encode(TEXTS[0]))
    tiny, cross = (type(model).model_validate(model.to_dict()) for model in client.models.list())
    assert tiny.id.endswith("tiny") and cross.id.endswith("cross")
    ranked = client.post("/rerank", body={"query": "dog", "documents": TEXTS}, cast_to=object)["results"]
    expected = tiny_cross_encoder().rank("dog", TEXTS)
    assert [result["index"] for result in ranked] == [hit["corpus_id"] for hit in expected]


def test_errors_become_the_clients_own_exceptions(client):
    with pytest.raises(openai.BadRequestError, match="token ids") as caught:
        client.embeddings.create(model="tiny", input=[[1, 2, 3]])
    assert (caught.value.param, caught.value.type) == ("input", "invalid_request_error")
    with pytest.raises(openai.AuthenticationError) as caught:
        client.with_options(api_key="wrong").models.list()
    assert caught.value.code == "invalid_api_key"
    with pytest.raises(openai.NotFoundError, match="no such path"):
        client.chat.completions.create(model="tiny", messages=[])
