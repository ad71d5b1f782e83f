"""Run beside a client that was generated as `generated`. Calls each GET route, and prints what it was parsed to."""

import importlib
import inspect
import json
import sys
from pathlib import Path

from generated import Client
from generated.api.explanations import create_explanations
from generated.models import ExplanationRequest

url, known = sys.argv[1], json.loads(sys.argv[2])
client, parsed = Client(url), {}
body = ExplanationRequest.from_dict({"instances": [known["row"]]})
parsed["create_explanations"] = create_explanations.sync(known["name"], "1", client=client, body=body).to_dict()
for operation, arguments in known["operations"].items():
    [file] = Path("generated/api").glob(f"*/{operation}.py")
    call = importlib.import_module(".".join(file.with_suffix("").parts)).sync_detailed
    wanted = [name for name, given in inspect.signature(call).parameters.items() if given.default is given.empty]
    response = call(client=client, **{name: arguments[name.rstrip("_")] for name in wanted if name != "client"})
    parsed[operation] = response.parsed.to_dict() if hasattr(response.parsed, "to_dict") else response.parsed
print(json.dumps(parsed))
