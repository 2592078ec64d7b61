"""What every route does around its own work: errors to statuses, and results to formats."""

import base64
import io
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from bec_ray.core.errors import BecRayError, InputError, LimitError
from bec_ray.core.formats import header_of
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.messages import Answer, Question, refusal, to_json


class Result(NamedTuple):
    values: dict[str, Any]  # for JSON
    save: Callable[[io.BytesIO], None]
    png: Callable[[], bytes]


class Route(ABC):
    """Its constructor loads and warms whatever it needs. None of this touches Ray."""

    kind: str

    def __init__(self, config: ServeConfig) -> None:
        self.config, self.lab = config, config.read_lab()
        self.models: dict[str, str] = {}  # the digest of each one's weights

    @abstractmethod
    def compute(self, file: io.BytesIO, **keywords: Any) -> Result: ...

    def answer_all(self, questions: list[Question]) -> list[Answer]:
        return [self.answer(question) for question in questions]

    def answer(self, question: Question) -> Answer:
        try:
            file, keywords = self.unpack(question)
            start = time.perf_counter()
            result = self.compute(file, **keywords)
            elapsed = time.perf_counter() - start
            return self.render(result, question)._replace(compute_ms=1e3 * elapsed)
        except LimitError as error:
            return refusal(413, str(error))
        except MemoryError:
            return refusal(413, "This needs more memory than the server has. Send less at a time.")
        except InputError as error:
            return refusal(400, str(error))
        except BecRayError as error:
            return refusal(503 if isinstance(error, OSError) else 422, str(error))
        except Exception as error:
            logging.getLogger(__name__).exception("A request failed")
            return refusal(500, f"bec-ray failed with {type(error).__name__}. See its log.")

    def unpack(self, question: Question) -> tuple[io.BytesIO, dict[str, Any]]:
        keywords = {k: v for k, v in question.keywords.items() if k not in ("format", "attach")}
        return io.BytesIO(question.body), keywords

    def render(self, result: Result, question: Question) -> Answer:
        if (wanted := question.keywords.get("format", "json")) != "json":
            return Answer(_as_file(result, wanted), format=wanted)
        names = filter(None, question.keywords.get("attach", "").split(","))
        files = {name: base64.b64encode(_as_file(result, name)).decode() for name in names}
        return Answer(to_json(header_of(self.kind) | result.values | files))


def _as_file(result: Result, wanted: str) -> bytes:
    if wanted == "png":
        return result.png()
    result.save(file := io.BytesIO())
    return file.getvalue()
