"""Run by a Python that has KServe. The arguments are a server's URL, a model and a row as JSON."""

import asyncio
import json
import sys

import httpx
from kserve import InferenceRESTClient, RESTConfig


async def refusal(call):
    try:
        await call
    except httpx.HTTPStatusError as error:
        return str(error)


async def main(url, model, row):
    data = {"instances": [json.loads(row)]}
    async with InferenceRESTClient(RESTConfig(protocol="v1")) as client:
        return {
            "ready": await client.is_model_ready(url, model),
            "answer": await client.explain(url, model, data),
            "unknown": await refusal(client.is_model_ready(url, "nobody")),
            "refused": await refusal(client.explain(url, "nobody", data, headers={"Accept": "application/json"})),
        }


print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
