"""Examples of each route for curl and for Python, which work as they are shown."""

from textwrap import dedent
from urllib.parse import urlencode

from bec_ray.distributed.serve.config import TOKEN_VARIABLE, ServeConfig
from bec_ray.distributed.serve.examples import EXAMPLES

Sample = list[dict[str, str]]  # as OpenAPI's x-codeSamples
_SHOWN = {
    "reconstruct": 'answer["verdict"], len(answer["vortices"])',
    "fringes": 'answer["phase"]',
    "encode": 'answer["latent"][:5]',
    "infer": 'answer["verdict"], answer["q"]',
}


def samples(config: ServeConfig, token: bool, url: str) -> dict[str, Sample]:
    """By path. Python's need only its standard library."""
    curl = "curl -sS --fail-with-body"
    python = ["import json", "from urllib.request import Request, urlopen", ""]
    python += [
        "def ask(path, body=None):",
        f'    return urlopen(Request("{url}" + path, body))',
        "",
    ]
    if token:
        curl += f' -H "Authorization: Bearer ${TOKEN_VARIABLE}"'
        python[0] += ", os"
        python[4:5] = [
            f'    headers = {{"Authorization": "Bearer " + os.environ["{TOKEN_VARIABLE}"]}}',
            python[4].replace("body))", "body, headers))"),
        ]

    def sample(shell: str, code: str) -> Sample:
        return [
            {"lang": "curl", "source": dedent(shell).strip()},
            {"lang": "Python", "source": "\n".join([*python, dedent(code).strip()])},
        ]

    def query(name: str) -> str:
        own = config.lab or config.model or config.vae  # which would not suit the example
        return urlencode(EXAMPLES[name].keywords | ({"ignore_config": "true"} if own else {}))

    found = {}
    for route, shown in _SHOWN.items():
        name = next(name for name, each in EXAMPLES.items() if each.route == route)
        found[f"/{route}"] = sample(
            f"""
            {curl} -O '{url}/examples/{name}'
            {curl} --data-binary @{name} '{url}/{route}?{query(name)}'
            """,
            f"""
            file = ask("/examples/{name}").read()  # or your own file's bytes
            answer = json.load(ask("/{route}?{query(name)}", file))
            print({shown})
            """,
        )
    found["/runs"] = sample(
        f"""
        {curl} -O '{url}/examples/scan.tar'  # or: tar cf scan.tar FOLDER
        run=$({curl} -X POST -T scan.tar '{url}/runs' | cut -d'"' -f4)
        {curl} -N -X POST "{url}/runs/$run/reconstruct?{query("scan.tar")}"
        {curl} -O "{url}/runs/$run/report.html"
        """,
        f"""
        run = json.load(ask("/runs", ask("/examples/scan.tar").read()))["run"]
        for line in ask(f"/runs/{{run}}/reconstruct?{query("scan.tar")}", b""):
            print(json.loads(line))
        print(ask(f"/runs/{{run}}/summary.csv").read().decode())
        """,
    )
    found["/lab"] = sample(
        f"{curl} --data-binary 'trap_hz = [80, 125]' '{url}/lab'",
        'print(json.load(ask("/lab", b"trap_hz = [80, 125]")))',
    )
    found["/examples/{name}"] = sample(
        f"{curl} -O -w '%{{size_download}} bytes\\n' '{url}/examples/shots.npy'",
        'print(len(ask("/examples/shots.npy").read()), "bytes")',
    )
    found["/health"] = sample(f"{curl} '{url}/health'", 'print(json.load(ask("/health")))')
    return found
